"""A stop of a stored lesson or saved screen, in today's keys."""

# A view's former name: the view that holds that place now, and the keys that lead to it.
_FORMER_VIEWS: dict[str, tuple[str, dict[str, object]]] = {
    "report": ("about", {"unfolded": True}),
    "gradients": ("step", {"phase": "history"}),
    "neighbours": ("forward", {"stage": "embed"}),
}


def upgraded_stop(stop: dict[str, object]) -> dict[str, object]:
    """Nothing is checked here: a mistake is left as it is, for the lesson's reader to name."""
    upgraded = dict(stop)
    place: dict[str, object] = {}

    def renamed(name: object) -> object:
        place.pop("unfolded", None)  # opening any view folds the one before
        if not isinstance(name, str) or name not in _FORMER_VIEWS:
            return name
        view, keys = _FORMER_VIEWS[name]
        place.update(keys)
        return view

    if isinstance(beside := stop.get("beside"), list):
        upgraded["beside"] = [renamed(name) for name in beside]
    if "view" in stop:
        upgraded["view"] = renamed(stop["view"])
    if isinstance(solution := stop.get("solution"), dict):
        upgraded["solution"] = upgraded_stop(solution)
    return place | upgraded
