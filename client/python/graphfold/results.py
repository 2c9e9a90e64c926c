"""What the calls return. Each prints as the `graphfold` program does, in the engine's words."""

from dataclasses import dataclass
from html import escape
from typing import Any

from graphfold.checks import Verification
from graphfold.v1.description_pb2 import Comparison, Inspection
from graphfold.v1.report_pb2 import Report
from graphfold.v1.report_pb2 import Verification as GraphVerification

_NO_TEXT = "This server is too old to put the report into words; it is in .report."
# The sandbox keeps the page's script and styles apart from the notebook's.
_FRAME = (
    '<iframe title="graphfold report" sandbox="allow-scripts" '
    """style="width: 100%; height: 640px; border: 0" srcdoc='{}'></iframe>"""
)


class Result(tuple[Any, Report]):
    """The pair (model, report). It prints as the report, and a notebook shows it as the page.

    Attributes:
        html: The report as one page, or "" if there is none.
        verification: What `verify=` found, or None without it.
    """

    html: str
    verification: Verification | None
    _text: str

    def __new__(
        cls,
        model: Any,
        report: Report,
        text: str = "",
        html: str = "",
        verification: Verification | None = None,
    ) -> "Result":
        result = super().__new__(cls, (model, report))
        result._text = text
        result.html = html
        result.verification = verification
        return result

    def __getnewargs__(self) -> tuple[Any, Report]:
        return self.model, self.report

    @property
    def model(self) -> Any:
        """The path of the destination or, without one, a model of the kind that was given."""
        return self[0]

    @property
    def report(self) -> Report:
        return self[1]

    def __repr__(self) -> str:
        checks = "" if self.verification is None else f"\n{self.verification}"
        return (self._text.rstrip() or _NO_TEXT) + checks

    def _repr_html_(self) -> str | None:
        if not self.html:
            return None
        # The page is mostly JSON, and escaping its double quotes would double its size.
        frame = _FRAME.format(escape(self.html, quote=False).replace("'", "&#39;"))
        if self.verification is None:
            return frame
        return f"<pre>{escape(str(self.verification))}</pre>{frame}"


@dataclass(frozen=True, repr=False)
class InspectResult:
    inspection: Inspection
    text: str

    def __repr__(self) -> str:
        return self.text.rstrip()


@dataclass(frozen=True, repr=False)
class DiffResult:
    comparison: Comparison
    text: str

    @property
    def same(self) -> bool:
        return self.comparison.same

    def __repr__(self) -> str:
        return self.text.rstrip() or "The models are the same."


@dataclass(frozen=True, repr=False)
class VerifyGraphResult:
    """True if the outputs agree."""

    verification: GraphVerification
    text: str

    def __bool__(self) -> bool:
        return self.verification.agrees

    def __repr__(self) -> str:
        return self.text.rstrip()
