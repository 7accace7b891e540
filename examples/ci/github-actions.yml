# Copy to .github/workflows/kernel-report.yml, and set TRITONPARSE_URL.
name: Kernel report

on:
  pull_request:
  push:
    branches: [main]

env:
  TRITONPARSE_URL: git+https://example.com/tritonparse.git

jobs:
  report:
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: python -m pip install "tritonparse[trace] @ $TRITONPARSE_URL" pytest

      # On a runner with a GPU, leave out the last two options.
      - name: Trace the tests
        run: python -m pytest --trace-kernels --trace-kernels-target=cuda:90 --trace-kernels-interpret

      - name: Fetch the report of main
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch main --event push --status success \
            --limit 1 --json databaseId --jq '.[].databaseId')
          if [ -z "$run" ] || ! gh run download "$run" --name kernel-report --dir baseline; then
            echo "::warning::main has no kernel report, so nothing is compared"
          fi

      # Only a pull request fails on a regression. Once it is merged, it is the new baseline.
      - name: Build the report
        if: ${{ !cancelled() }}
        run: |
          set --
          if [ -d baseline ]; then
            set -- --baseline baseline
            if [ "$GITHUB_EVENT_NAME" = pull_request ]; then set -- "$@" --fail-on regression; fi
          fi
          tritonparse report logs -o report --title "$GITHUB_REPOSITORY" "$@"

      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: kernel-report
          path: report

  # Optional. Under Settings > Pages, set the source to GitHub Actions. A report holds your kernels' code.
  # The site has latest/index.html, and builds/index.html over the last 30 builds, kept on gh-pages.
  pages:
    needs: report
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: pages
    environment: github-pages
    permissions:
      contents: write
      id-token: write
      pages: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: python -m pip install "tritonparse @ $TRITONPARSE_URL"

      - name: Switch to gh-pages
        run: |
          if git fetch --depth 1 origin gh-pages; then
            git switch -C gh-pages FETCH_HEAD
          else
            git switch --orphan gh-pages
          fi
          rm -rf latest "builds/$GITHUB_RUN_NUMBER"

      - uses: actions/download-artifact@v5
        with:
          name: kernel-report
          path: latest

      - name: Add it to the builds
        run: |
          mkdir -p builds
          cp -r latest "builds/$GITHUB_RUN_NUMBER"
          printf '%s\n' builds/[0-9]*/ | sort -V | head -n -30 | xargs rm -rf
          tritonparse index builds --title "$GITHUB_REPOSITORY"
          git add latest builds
          git diff --cached --quiet || git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --quiet -m "Add the kernel report of $GITHUB_SHA"
          git push origin gh-pages

      - uses: actions/upload-pages-artifact@v4
        with:
          path: .
      - uses: actions/deploy-pages@v4
