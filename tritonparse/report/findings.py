"""Findings with their links, as every page and summary shows them."""

from collections.abc import Iterable
from dataclasses import dataclass

from tritonparse import words
from tritonparse.analysis.finding import SEVERITIES, Finding
from tritonparse.ir import SourceMap, find_stage
from tritonparse.report.python_pane import PythonPane
from tritonparse.report.urls import stage_key
from tritonparse.trace.frames import short_path

_QUOTED_LENGTH = 150


@dataclass(frozen=True)
class Citation:
    anchor: str
    place: str  # "SASS 120"
    code: str
    caption: str


@dataclass(frozen=True)
class LinkedFinding:
    finding: Finding
    anchor: str  # of the finding itself, on its variant's page
    source_anchor: str | None
    citations: tuple[Citation, ...]

    @property
    def place(self) -> str | None:
        finding = self.finding
        return f"{short_path(finding.file)}:{finding.line}" if finding.file and finding.line else None

    @property
    def gravity(self) -> tuple[int, float]:
        """Sorts the gravest first."""
        return SEVERITIES.index(self.finding.severity), -self.finding.cost


def link_findings(
    findings: Iterable[Finding], source_map: SourceMap, pane: PythonPane
) -> list[LinkedFinding]:
    linked: dict[str, LinkedFinding] = {}
    for finding in findings:
        anchor = finding.rule if finding.rule not in linked else f"{finding.rule}-{len(linked)}"
        citations = tuple(
            Citation(
                f"{stage_key(evidence.stage)}-{evidence.line}",
                f"{find_stage(evidence.stage).title} {evidence.line}",
                words.shorten(
                    source_map.listings[evidence.stage].code[evidence.line - 1].strip(), _QUOTED_LENGTH
                ),
                evidence.caption,
            )
            for evidence in finding.evidence
            if _exists(source_map, evidence.stage, evidence.line)
        )
        linked[anchor] = LinkedFinding(finding, anchor, pane.anchor(finding.file, finding.line), citations)
    return sorted(linked.values(), key=lambda item: item.gravity)


def cited_lines(findings: Iterable[Finding], source_map: SourceMap, stage: str) -> set[int]:
    return {
        evidence.line
        for finding in findings
        for evidence in finding.evidence
        if evidence.stage == stage and _exists(source_map, stage, evidence.line)
    }


def _exists(source_map: SourceMap, stage: str, line: int) -> bool:
    return stage in source_map.listings and 0 < line <= len(source_map.listings[stage].lines)
