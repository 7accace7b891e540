// Lights up and scrolls to a line's counterparts in every pane. Without it, the links and the stylesheet do the lighting.
{
  const bench = document.querySelector(".workbench");
  const status = bench.querySelector(".status");
  const hint = [...status.childNodes];
  const boxes = [...bench.querySelectorAll("input[data-stage]")];
  const panes = [...bench.querySelectorAll(".pane")].map((element, index) => ({
    element,
    box: boxes[index - 1],
    listing: element.querySelector(".listing"),
    stepper: element.querySelector(".stepper"),
    opcodes: element.querySelector(".opcodes"),
    matches: [],
    at: 0,
  }));
  const [python, ...stages] = panes;
  const LINE = ".listing > div > p";
  const STORAGE_KEY = "tritonparse-stages";
  let chosen = null;

  const paneOf = (line) => panes.find((pane) => pane.element.contains(line));
  const linkClasses = (line) => [...(line?.classList ?? [])].filter((name) => /^s\d/.test(name));
  const linkTarget = (link) => (link?.hash ? document.getElementById(link.hash.slice(1)) : null);
  const isShown = (pane) => !pane.box || pane.box.checked;

  const reveal = (pane, line, always) => {
    if (!line || !isShown(pane)) return;
    const frame = pane.listing.getBoundingClientRect();
    const top = line.getBoundingClientRect().top - frame.top;
    const inView = Math.min(frame.height, innerHeight - frame.top);
    if (always || top < 24 || top > inView - 40) pane.listing.scrollTop += top - Math.max(inView, 180) / 3;
  };

  // The lines from the same Python line, and among those, the ones reached through the same call.
  const counterparts = (pane, line) => {
    const own = linkClasses(line);
    if (!own.length) return [];
    const sharing = (name) => [...pane.listing.getElementsByClassName(name)];
    if (paneOf(line) === python) return sharing(own[0]);
    if (pane === python) return own.flatMap(sharing);
    const [call] = linkClasses(linkTarget(line.children[1]));
    const closest = sharing(own[0]).filter((other) => other.classList.contains(call));
    return closest.length ? closest : sharing(call);
  };

  // SASS names the very PTX line that it came from.
  const exactCounterparts = (pane, line) => {
    if (paneOf(line) === python) return [];
    const target = linkTarget(line.children[2]);
    if (target) return pane.element.contains(target) ? [target] : [];
    if (!line.id.startsWith("ptx-") || pane.element.dataset.stage !== "sass") return [];
    return [...pane.listing.querySelectorAll(`a[href="#${line.id}"]`)].map((link) => link.parentNode);
  };

  const countOpcodes = (lines) => {
    const counts = new Map();
    for (const line of lines) {
      const opcode = line.querySelector("b")?.textContent;
      if (opcode) counts.set(opcode, (counts.get(opcode) ?? 0) + 1);
    }
    return [...counts].sort((a, b) => b[1] - a[1]).map(([opcode, count]) => `${count} ${opcode}`).join(" · ");
  };

  // Marks beside the scrollbar, for the matches that are off screen.
  const drawTicks = (pane) => {
    pane.element.querySelector(".ticks")?.remove();
    if (!pane.matches.length || !isShown(pane)) return;
    pane.order ??= new Map([...pane.listing.getElementsByTagName("p")].map((line, index) => [line, index]));
    if (pane.order.size < 60) return;
    const rows = new Set(pane.matches.map((line) => Math.floor((200 * pane.order.get(line)) / pane.order.size)));
    const path = [...rows].map((row) => `M0 ${row}h1v1h-1z`).join("");
    const picture = `<svg class="ticks" viewBox="0 0 1 200" preserveAspectRatio="none" aria-hidden="true"><path d="${path}"/></svg>`;
    pane.element.insertAdjacentHTML("beforeend", picture);
  };

  const describe = (pane) => {
    const count = pane.matches.length;
    pane.stepper.hidden = !count;
    pane.element.querySelector(".total").hidden = Boolean(count);
    pane.stepper.firstChild.textContent = `${pane.at + 1} of ${count}`;
    pane.opcodes.hidden = !chosen;
    pane.opcodes.previousElementSibling.hidden = Boolean(chosen);
    if (!chosen || !isShown(pane)) return;
    pane.opcodes.title = pane.opcodes.textContent = countOpcodes(pane.matches) || "No code in this stage.";
    drawTicks(pane);
  };

  const nameOf = (line) => {
    let heading = line.parentNode;
    while (heading.tagName !== "H4") heading = heading.previousElementSibling;
    return `${heading.lastChild.textContent.replace(/^from /, "")}:${line.id.split("L")[1]}`;
  };

  const announce = (line) => {
    const isPython = paneOf(line) === python;
    const names = (isPython ? [line] : python.matches).map(nameOf).join(" · ");
    if (isPython && !linkClasses(line).length) status.textContent = `${names} has no code in this variant.`;
    else status.textContent = names || "The compiler gave this line no Python location.";
  };

  const clear = () => {
    for (const line of bench.querySelectorAll(".lit, .exact, .chosen")) line.classList.remove("lit", "exact", "chosen");
    for (const ticks of bench.querySelectorAll(".ticks")) ticks.remove();
    for (const pane of panes) Object.assign(pane, { matches: [], at: 0 });
    chosen = null;
  };

  const choose = (line) => {
    clear();
    chosen = line;
    line.classList.add("chosen");
    const home = paneOf(line);
    for (const pane of panes) {
      const exact = exactCounterparts(pane, line);
      pane.matches = counterparts(pane, line);
      for (const match of pane.matches) match.classList.add("lit");
      for (const match of exact) match.classList.add("exact");
      pane.first = pane === home ? line : exact[0] ?? (pane === python ? linkTarget(line.children[1]) : pane.matches[0]);
      pane.at = Math.max(pane.matches.indexOf(pane.first), 0);
    }
    stages.forEach(describe);
    announce(line);
    for (const pane of panes) if (pane !== home) reveal(pane, pane.first);
  };

  const step = (pane, by) => {
    if (!pane.matches.length) return;
    pane.matches[pane.at].classList.remove("exact");
    pane.at = (pane.at + by + pane.matches.length) % pane.matches.length;
    pane.matches[pane.at].classList.add("exact");
    if (pane.stepper) pane.stepper.firstChild.textContent = `${pane.at + 1} of ${pane.matches.length}`;
    reveal(pane, pane.matches[pane.at]);
  };

  const select = (line) => {
    choose(line);
    history.replaceState(null, "", `#${line.id}`);
  };

  // For a link from elsewhere: the pane may be hidden, and the line far away.
  const visit = (line) => {
    const pane = paneOf(line);
    if (pane.box) pane.box.checked = true;
    bench.scrollIntoView();
    pane.element.scrollIntoView({ block: "nearest", inline: "nearest" });
    choose(line);
    pane.listing.scrollLeft = 0;
    reveal(pane, line, true);
  };

  const followAddress = () => {
    const target = linkTarget(location);
    if (target?.matches(LINE)) visit(target);
    else if (target?.matches(".finding")) target.querySelector("details")?.setAttribute("open", "");
  };

  document.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    const button = event.target.closest("[data-step]");
    if (button) return step(paneOf(button), Number(button.dataset.step));
    const line = event.target.closest(LINE);
    const link = event.target.closest('a[href^="#"]');
    const target = linkTarget(link);
    if (target?.matches(LINE) && target !== line) {
      event.preventDefault();
      history.pushState(null, "", link.hash);
      visit(target);
    } else if (line && (link || getSelection().isCollapsed)) {
      event.preventDefault();
      select(line);
    }
  });

  const neighbour = (line, by) => {
    const lines = [...paneOf(line).listing.querySelectorAll(":scope > div > p")];
    return lines[lines.indexOf(line) + by];
  };

  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const move = { j: 1, k: -1 }[event.key];
    const jump = { n: 1, p: -1 }[event.key];
    if (move) {
      const line = chosen ? neighbour(chosen, move) : bench.querySelector(LINE);
      if (line) select(line);
      if (line) reveal(paneOf(line), line);
    } else if (jump) {
      for (const pane of stages) step(pane, jump);
    } else if (event.key === "Escape") {
      clear();
      stages.forEach(describe);
      status.replaceChildren(...hint);
    } else if (/^[1-9]$/.test(event.key)) {
      boxes[event.key - 1]?.click();
    }
  });

  // The reader's choice of stages carries over to other variants, where the browser allows storage.
  const remembered = () => {
    try {
      return JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? {};
    } catch {
      return {};
    }
  };
  for (const pane of stages) {
    pane.box.checked = remembered()[pane.box.dataset.stage] ?? pane.box.checked;
    pane.box.addEventListener("change", () => {
      describe(pane);
      reveal(pane, pane.matches[pane.at]);
      try {
        localStorage.setItem(STORAGE_KEY, JSON.stringify({ ...remembered(), [pane.box.dataset.stage]: pane.box.checked }));
      } catch {}
    });
  }

  // On file:// a browser opens a link that it was asked to download, unless the text is handed to it.
  for (const script of document.querySelectorAll("#reproducers .script")) {
    const link = script.closest(".card").querySelector("a[download]");
    link.download = link.getAttribute("href");
    link.addEventListener("click", () => (link.href = URL.createObjectURL(new Blob([script.textContent]))), { once: true });
  }

  addEventListener("hashchange", followAddress);
  addEventListener("load", followAddress);
}
