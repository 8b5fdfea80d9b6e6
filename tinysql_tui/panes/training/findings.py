"""The doctor's findings, on the screen."""

from dataclasses import dataclass

from core.doctor.report import Finding
from tinysql_tui.state.subject import LocalState
from tinysql_tui.state.view_state import ViewState


@dataclass(frozen=True)
class DoctorState(LocalState):
    asked: int = 0  # times. Each goes on to the next finding

    def on_another_model(self) -> LocalState:
        return DoctorState()


def findings_to_show(state: ViewState) -> list[Finding]:
    """A mystery is the learner's to solve, until they ask."""
    script = state.run.script
    if script and script.is_puzzle and not DoctorState.of(state.subject).asked:
        return []
    return [one for one in state.run.findings if script or one.name != "overfits"]


def remark(state: ViewState, key_hints: bool) -> str | None:
    if not (findings := findings_to_show(state)):
        return None
    more = f" (And {len(findings) - 1} more.)" * (len(findings) > 1)
    return f"{findings[0].sentence}{more}{' D shows why.' * key_hints}"
