"""What the model is being taught."""

from statistics import median

from core.doctor.case import Case, Fault, NotChecked

SHIFT_ONCE = "Shift once: inputs are ids[:, :-1], and targets are ids[:, 1:]."
FEWEST_PADDED = 8  # rows


def nothing_taught(case: Case) -> Fault | None:
    if not (ignored := case.facts.get("all_ignored")):
        found = case.targets
        ignored = [not found["counted"]]
        if not found["counted"]:
            case.require_steps()  # a reward may have nothing to say for a few
    if not all(ignored):
        return None
    return Fault(
        "It is taught nothing: every target is ignored.",
        "No token of its first batches counted in the loss.",
        "The mask that sets targets to the ignored value (-100) is probably inverted, or"
        " never finds"
        " where the answer begins.",
    )


def targets_not_shifted(case: Case) -> Fault | None:
    right, of = case.targets["shifts"]["1"]
    if case.shift is None and case.targets.get("transposed", 0) > 0.8 * of > 4:
        return Fault(
            "Its targets are jumbled: each belongs to another place in the batch.",
            f"Only {right:,} of {of:,} are the next token. With rows and columns swapped,"
            " they fit.",
            "The logits and the targets are flattened in different orders. Transpose both, or"
            " neither.",
        )
    if (shift := _shift(case)) > 0:
        return None
    which = "the very token that it has just read" if shift == 0 else "the token before"
    return Fault(
        f"It is taught to copy, and not to predict: each target is {which}.",
        _matches(case, shift),
        f"The targets were not shifted{', or the wrong way' * bool(shift)}. {SHIFT_ONCE}",
    )


def targets_shifted_twice(case: Case) -> Fault | None:
    if (shift := _shift(case)) <= 1:
        return None
    return Fault(
        f"It is taught to skip ahead: each target is {shift} tokens on, and not the next.",
        _matches(case, shift),
        "The targets are shifted in the data, and again in the model or the loss. Hugging Face's"
        " models shift `labels` themselves. Shift only once.",
    )


def _shift(case: Case) -> int:
    if not case.targets["counted"]:
        raise NotChecked("no target counts")
    case.require_causal()
    if case.shift is None:
        raise NotChecked("too few targets were seen")
    return case.shift


def _matches(case: Case, shift: int) -> str:
    (alike, total), (right, of) = (case.targets["shifts"][str(one)] for one in (shift, 1))
    return (
        f"That holds for {alike:,} of {total:,} targets. Only {right:,} of {of:,} are the"
        " next token."
    )


def loss_is_not_cross_entropy(case: Case) -> Fault | None:
    if not (
        losses := [one for one in case.targets["losses"] if {"reported", "mean"} <= one.keys()]
    ):
        raise NotChecked("no loss could be worked out again")
    first = losses[0]
    evidence = (
        f"Its first loss is {first['reported']:.4f}, and its logits give {first['mean']:.4f}."
    )
    if all(_is_share_of(one["reported"], one["twice"]) for one in losses) and not all(
        _is_share_of(one["reported"], one["mean"]) for one in losses
    ):
        return Fault(
            "Softmax is taken twice, so the loss can hardly fall.",
            f"{evidence} After a second softmax they give {first['twice']:.4f}.",
            "Cross-entropy takes its own softmax. Give it the logits, and not probabilities.",
        )
    if all(one["is_raw"] for one in losses):
        return Fault(
            "The loss takes scores for log-probabilities, which they are not.",
            f"{evidence} The exponentials of a place's scores do not add up to 1.",
            "nll_loss needs log_softmax over the vocabulary, the last axis. Or use cross_entropy.",
        )
    if (weight := median(one["weight"] for one in losses)) > 3 and all(
        o["is_even"] for o in losses
    ):
        return Fault(
            "The loss is a sum over the tokens, and not their mean.",
            f"{evidence} Its gradient is {weight:,.0f} times the mean's.",
            "Use reduction='mean', or divide by the number of targets that count.",
        )
    return None


def _is_share_of(reported: float, whole: float) -> bool:
    """Accumulation divides a loss by a whole number."""
    parts = whole / reported if reported > 0 else 0
    return parts > 0.5 and abs(parts / round(parts) - 1) < 1e-4


def padding_counted(case: Case) -> Fault | None:
    found = case.targets
    if not found["counted"]:
        raise NotChecked("no target counts")
    runs = found.get("repeated")
    # Padding is a token that is taught hardly anywhere but in runs at the edge of a row.
    if not runs or runs["times"] < max(0.6 * runs["taught"], 0.03 * found["taught"]):
        return None
    return Fault(
        "Padding counts in the loss, which makes it look better than it is.",
        f"{runs['times'] / found['taught']:.0%} of its targets are"
        f" {case.token(runs['token'])}, again"
        " and again at the edge of a row.",
        "Set the targets of padding to -100, or pass its id to cross_entropy as ignore_index.",
    )


def end_never_taught(case: Case) -> Fault | None:
    found = case.targets
    if not found["counted"] or case.shift != 1:
        raise NotChecked("its targets are not the next tokens")
    padding, read, taught, end = (
        found.get(name, {}) for name in ("padding", "last_read", "last_taught", "end")
    )
    if not padding or padding["times"] < max(FEWEST_PADDED, 0.8 * padding["of"]):
        return None  # its rows are windows on a long text, or all of one length
    if padding["taught"] or (end and end["taught"]):
        return None
    closes = read["times"] > 0.8 * read["of"]
    if closes and not read["taught"]:
        evidence = (
            f"{case.token(read['token'])} closes {read['times']} rows, and is never a target."
        )
    elif end and end["token"] == padding["token"]:
        evidence = (
            f"{case.token(end['token'])} both ends a text and pads it, and is never a target."
        )
    elif taught["times"] < 0.5 * taught["of"]:
        evidence = f"The last target of its {taught['of']} padded rows is no one token."
    else:
        return None
    return Fault(
        "It is never taught to stop, so it will write on for ever.",
        evidence,
        "The end token is probably missing, or is also the padding, and is masked with it. Keep the"
        " first one of each row as a target.",
    )


def same_batch(case: Case) -> Fault | None:
    sums = case.fact("batch_sums")
    if len(sums) < 5:
        raise NotChecked("fewer than 5 batches of tokens were seen")
    if len(set(sums)) > 1 or case.facts["rows"] > 2000:  # so many are the whole of the data
        return None
    return Fault(
        "Every step gets the same batch, so it can only learn that batch by heart.",
        f"Its first {len(sums)} batches held the very same rows.",
        "The batch is probably drawn outside the loop, or a seed or an iterator is made anew"
        " inside it.",
    )
