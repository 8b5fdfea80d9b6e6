"""Every check, with causes before their symptoms. To add one, write its function and list it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from core.doctor import model, targets, training
from core.doctor.case import Case, NotChecked
from core.doctor.facts import read_facts
from core.runs.folder import RunFolder

# Each with the view that shows its evidence.
CHECKS = {
    targets.nothing_taught: "step",
    targets.targets_not_shifted: "step",
    targets.targets_shifted_twice: "step",
    model.attention_rows_do_not_sum: "matrix",
    model.sees_future: "matrix",
    model.rows_mix: "loss",
    targets.loss_is_not_cross_entropy: "loss",
    training.gradients_pile_up: "loss",
    training.weights_not_trained: "loss",
    targets.same_batch: "step",
    targets.padding_counted: "step",
    targets.end_never_taught: "step",
    training.bad_start: "loss",
    training.rate_too_high: "loss",
    training.not_finite: "loss",
    training.rate_too_low: "loss",
    model.dropout_at_eval: "loss",
    training.overfits: "loss",
}
VIEW_OF = {check.__name__.replace("_", "-"): view for check, view in CHECKS.items()}


class Finding(NamedTuple):
    name: str
    sentence: str
    evidence: str
    advice: str


@dataclass(frozen=True)
class Report:
    findings: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    not_checked: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"findings": [finding._asdict() for finding in self.findings]}


def examine(case: Case) -> Report:
    report = Report()
    for name, check in zip(VIEW_OF, CHECKS, strict=True):
        try:
            if fault := check(case):
                report.findings.append(Finding(name, *fault))
            else:
                report.passed.append(name)
        except NotChecked as why:
            report.not_checked[name] = str(why)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
            # The observer leaves out a number that is not finite.
            report.not_checked[name] = "what it needs is missing from the run, or is not finite"
    return report


def examine_folder(folder: RunFolder) -> Report:
    record, history = folder.read_record(), folder.reader().read()
    return examine(Case(folder, record, folder.read_status(), history, read_facts(folder)))
