"""What the model can see."""

from core.doctor.case import Case, Fault, NotChecked

NO_MODEL = "no model was seen to guess tokens"


def attention_rows_do_not_sum(case: Case) -> Fault | None:
    if not (places := case.fact("attention", NO_MODEL)):
        raise NotChecked("no attention was found")
    for one in places:
        if abs(one["row_sum"] - 1) > 0.05 and (one["by_softmax"] or one["columns_sum"]):
            cause = "Softmax is probably over the wrong axis, or the mask comes after it."
            if one["columns_sum"]:
                cause = "Its columns do, so softmax is over the wrong axis."
            return Fault(
                "A token's attention weights do not add up to 1.",
                f"In {_where(one)}, a row adds up to {one['row_sum']:.2f}.",
                f"{cause} Mask the scores, and then take it over the keys: dim=-1.",
            )
    return None


def sees_future(case: Case) -> Fault | None:
    case.require_causal()
    found = case.fact("future", NO_MODEL)
    if found["moved"] <= case.facts["rounding"]:
        return None
    advice = (
        "Its attention is masked, so something else mixes the places: heads split or merged"
        " by `view`"
        " without `transpose`, or a norm, a softmax or a convolution across time."
    )
    if ahead := [one for one in case.facts["attention"] if one["ahead"] > 1e-4]:
        advice = (
            "Attention's mask is probably missing, inverted or filled with 0, in"
            f" {_where(ahead[0])}."
        )
    return Fault(
        "It can see the future.",
        f"Changing the tokens from {found['changed']} on moved the prediction at token"
        f" {found['at']}"
        f" by {found['moved']:.2g}. It should not move at all.",
        advice,
    )


def rows_mix(case: Case) -> Fault | None:
    found = case.fact("other_rows", "no batch of several rows of tokens was seen")
    if found["moved"] <= case.facts["rounding"]:
        return None
    return Fault(
        "The rows of a batch leak into one another.",
        f"Changing only the other rows moved one row's prediction by {found['moved']:.2g}.",
        "Something works along the batch's axis: a layer without batch_first=True, BatchNorm, or a"
        " `view` that mixes the axes.",
    )


def dropout_at_eval(case: Case) -> Fault | None:
    found = case.facts.get("validation") or case.fact("eval_mode", NO_MODEL)
    if found["moved"] <= 10 * case.facts.get("rounding", 2e-5):
        return None
    advice = "Something is random even in eval mode. Pass training=self.training to F.dropout."
    if found.get("in_training_mode"):
        advice = "Call model.eval() before measuring, and model.train() afterwards."
    return Fault(
        "Dropout is still on when it is measured, so that loss is too high, and noisy.",
        f"Two passes over one batch differ by up to {found['moved']:.2g}.",
        advice,
    )


def _where(place: dict[str, str]) -> str:
    return (
        f"{place['module'] or 'the model'} ({place['line']})" if place["line"] else place["module"]
    )
