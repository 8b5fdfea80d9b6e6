"""How the weights are moved, and what becomes of the loss."""

import math
from itertools import accumulate
from statistics import fmean, median

from core.doctor.case import FEWEST_STEPS, Case, Fault, NotChecked

PASSES_WITH_NO_UPDATE = 130  # more than anybody accumulates
LARGE_UPDATE = 0.025  # to a typical weight, in one step. Adam's first is as large as its rate
SMALL_UPDATE, SMALL_SHARE = 1.2e-5, 1.5e-4  # the same; or as a share of the weight


def gradients_pile_up(case: Case) -> Fault | None:
    if len(left := case.fact("piled_up")) < 3:
        raise NotChecked("it has taken fewer than 4 steps")
    if not all(left):
        return None
    return Fault(
        "Gradients pile up: each update also uses those of all the steps before.",
        f"After each of its first {len(left)} updates, the old gradients were still there.",
        "Call optimizer.zero_grad() once for each update.",
    )


def weights_not_trained(case: Case) -> Fault | None:
    weights, passes = case.fact("weights"), case.facts["passes"]
    never = "No weight ever changes."
    if not case.facts["steps"] or (not case.facts["has_optimizer"] and not weights["moved"]):
        if passes < (PASSES_WITH_NO_UPDATE if case.status.state != "finished" else 2):
            raise NotChecked("it has made no update yet")
        return Fault(
            never, f"It made {passes:,} backward passes, and no update.", "Call optimizer.step()."
        )
    case.require_steps(3)
    if not any(case.losses):
        raise NotChecked("its loss is 0, so nothing should move")
    if not weights["moved"] and not case.facts.get("all_ignored", [False])[0]:
        advice = "The rate is 0, or the optimizer was given another model's weights."
        if not case.facts.get("gradients_at_update"):
            advice = (
                "There is no gradient at optimizer.step(): zero_grad() probably comes just before."
            )
        return Fault(never, f"None moved in {case.facts['steps']:,} steps.", advice)
    if names := weights["without_gradient"]:
        return Fault(
            "Some weights get no gradient, so they stay as they began.",
            f"No gradient reached {_listed(names)}.",
            "Their output is unused, or is cut off by .detach(), .data or no_grad. If that"
            " is meant,"
            " set their requires_grad to False.",
        )
    if names := weights["without_optimizer"]:
        return Fault(
            "Some weights are in no optimizer, so they stay as they began.",
            f"No optimizer holds {_listed(names)}.",
            "Keep layers in an nn.ModuleList, and not a list; and make the optimizer after"
            " them, from"
            " all of model.parameters().",
        )
    if names := weights["stuck"]:
        return Fault(
            "Some weights never move.",
            f"They have gradients, yet {_listed(names)} did not change.",
            "Their group's rate is probably 0. If that is meant, set their requires_grad to False.",
        )
    return None


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def not_finite(case: Case) -> Fault | None:
    advice = "Look for a log of 0, a division by 0, a row that is all masked, or too high a rate."
    if not case.record.script and "not finite" in case.status.message:
        step = case.history.step + 1
        return Fault("Its numbers stopped being finite.", f"That was at step {step:,}.", advice)
    if case.record.script:
        case.fact("passes")
    if not (found := case.facts.get("not_finite")):
        return None
    where = "Its model's output was finite, so the fault is in the loss."
    if "weight" in found:
        where = f"The weight {found['weight']} was already so, from an earlier gradient or update."
    elif "module" in found:
        where = f"The first module to give one was {found['module']}."
    return Fault(
        "Its loss is NaN or infinite.", f"That began at step {found['step']:,}. {where}", advice
    )


def bad_start(case: Case) -> Fault | None:
    if not case.record.script and not case.record.settings.start and case.losses:
        first = case.losses[0]
    elif not (first := next((one.get("mean", 0) for one in case.targets["losses"]), 0)):
        raise NotChecked("no loss could be worked out again")
    if not case.record.vocabulary:
        raise NotChecked("the size of its vocabulary is not known")
    if first < max(1.35 * (even := math.log(case.record.vocabulary)), even + 1.2):
        return None
    return Fault(
        "It starts out sure of wrong answers, and must first unlearn them.",
        f"Its first loss is {first:.2f}. An even guess among its tokens would score {even:.2f}.",
        "The first weights are too large, above all the last layer's. Draw them with a spread of"
        " about 0.02.",
    )


def rate_too_high(case: Case) -> Fault | None:
    sentence = "The learning rate is too high: each update overshoots."
    advice = "Try a tenth of the rate. A warm-up, or clipping the gradient, helps too."
    if not case.record.script:
        return (
            Fault(sentence, case.status.message.capitalize(), advice)
            if case.status.diverged
            else None
        )
    broke = case.facts.get("not_finite", {})
    has_soared = bool(case.losses) and max(case.losses) > 3 * case.losses[0]
    blew_up = "weight" in broke or (bool(broke) and has_soared)
    if not (updates := case.fact("updates")) or not case.losses:
        raise NotChecked("no update was measured")
    if not blew_up:
        case.require_steps()
    largest = max(updates, key=lambda one: one["size"])
    # Once too high a rate has flattened a model, its updates shrink. So the first one is scaled.
    rates, start = [point.get("lr", 0) for point in case.history.steps], updates[0]
    size = max(largest["size"], start["size"] * max(rates) / (start.get("lr") or math.inf))
    first, now, peak = case.losses[0], case.recent_loss, max(case.losses)
    if case.is_policy or first <= 0.05:
        raise NotChecked("its loss is not one that should fall")
    baseline = _in_its_units(case, "bigram") or first
    spiked = peak > 1.2 * first or blew_up
    is_stuck = now > 1.05 * baseline and (spiked or _has_levelled(case))
    ends_worse = now > 1.25 * first and largest["share"] > 0.02
    relapse = _relapse(case.losses)
    if not (ends_worse or (size > LARGE_UPDATE and (is_stuck or blew_up or relapse))):
        return None
    course = f"reached {peak:.3g}"
    if relapse and not (ends_worse or blew_up):
        course = f"fell to {relapse[0]:.3g}, rose to {relapse[1]:.3g}"
    return Fault(
        sentence,
        f"One step moved a typical weight by {largest['share']:.0%} of its size. The loss began at"
        f" {first:.3g}, {course}, and is now {now:.3g}.",
        advice,
    )


def rate_too_low(case: Case) -> Fault | None:
    case.require_steps()
    if not case.losses:
        raise NotChecked("it has no loss")
    if case.record.script:
        if not (updates := case.fact("updates")):
            raise NotChecked("no update was measured")
        size, share = (
            max(one[name] * _still_to_rise(case, one) for one in updates)
            for name in ("size", "share")
        )
        goal, is_small = _in_its_units(case, "unigram"), size < SMALL_UPDATE or share < SMALL_SHARE
        evidence = f"No step moves a typical weight by more than {share:.3%} of its size."
    else:
        goal, is_small = case.record.bigram_loss, case.record.plan.rate < 1e-4
        evidence = f"Its rate is {case.record.plan.rate:g}."
    if not goal or case.is_policy:
        raise NotChecked("there is no baseline to say how far its loss should fall")
    first, now = fmean(case.losses[:3]), case.recent_loss
    # A model that was trained before is already past the baseline, and may rightly go slowly.
    if not is_small or first < 1.05 * goal or first - now > 0.6 * (first - goal):
        return None
    return Fault(
        "The learning rate is too low: it is learning, but far too slowly.",
        f"{evidence} In {case.history.step:,} steps the loss has gone from {first:.3g} to"
        f" {now:.3g},"
        f" where mere counting scores {goal:.3g}.",
        "Try ten or a hundred times the rate. For a small model with Adam, 0.001 is usual.",
    )


def _still_to_rise(case: Case, update: dict[str, float]) -> float:
    """During a warm-up: by how much an update will have grown when the rate is at its peak."""
    rates = [point["lr"] for point in case.history.steps if "lr" in point]
    is_rising = len(rates) > 1 and (rates[-1] - rates[-2]) * len(rates) > 0.2 * rates[-1]
    if not (is_rising and update.get("lr")):
        return 1
    if rates[-1] > case.facts["set_rate"]:
        raise NotChecked("its rate is still warming up")
    return float(case.facts["set_rate"] / update["lr"])


def _in_its_units(case: Case, baseline: str) -> float | None:
    """A script's loss may be a sum, or have more added to it."""
    found = case.facts.get("targets", {})
    if baseline not in found or not found["losses"] or not found["losses"][0].get("mean"):
        return None
    return float(found[baseline] * case.losses[0] / found["losses"][0]["mean"])


def _has_levelled(case: Case) -> bool:
    quarter = len(case.losses) // 4
    earlier = case.losses[-2 * quarter : -quarter]
    return quarter >= FEWEST_STEPS and fmean(case.losses[-quarter:]) > 0.97 * fmean(earlier)


def _relapse(losses: list[float]) -> tuple[float, float] | None:
    """The best loss so far and the worst later one, if it ever lost much of what it had learned."""
    starts = range(0, len(losses) - FEWEST_STEPS + 1, FEWEST_STEPS)
    means = [fmean(losses[at : at + FEWEST_STEPS]) for at in starts]
    pairs = zip(accumulate(means, min), means, strict=True)
    best, later = max(pairs, key=lambda pair: pair[1] - pair[0], default=(0, 0))
    return (best, later) if later > 1.5 * best and later - best > 0.15 * losses[0] else None


def overfits(case: Case) -> Fault | None:
    scores = [score for score in case.history.scores if "val_loss" in score]
    if len(scores) < 3 or case.record.stage.weighs_answers:
        raise NotChecked("it has fewer than 3 validation losses to go by")
    best, last = min(scores, key=lambda score: score["val_loss"]), scores[-1]

    def trained(step: int) -> float:
        near = sorted(case.history.steps, key=lambda point: abs(point["step"] - step))
        return fmean([point["loss"] for point in near if "loss" in point][:10] or [math.nan])

    values = [score["val_loss"] for score in scores]
    # Luck, by the spread of its batches, of its tokens, or else of the curve itself.
    bends = [
        abs(a - 2 * b + c) / 2 for a, b, c in zip(values, values[1:], values[2:], strict=False)
    ]
    luck = best.get("val_error") or best["val_loss"] / math.sqrt(best.get("val_tokens", math.inf))
    rise = last["val_loss"] - best["val_loss"]
    then, now = trained(best["step"]), trained(last["step"])
    if not (rise > max(4 * (luck or median(bends)), 0.05 * best["val_loss"]) and now < 0.9 * then):
        return None
    return Fault(
        "It is overfitting: it is learning its training data by heart.",
        f"Since step {best['step']:,}, validation loss has risen from {best['val_loss']:.3g} to"
        f" {last['val_loss']:.3g}, while training loss fell from {then:.3g} to {now:.3g}.",
        f"Stop near step {best['step']:,}; or use more data, a smaller model, or dropout.",
    )
