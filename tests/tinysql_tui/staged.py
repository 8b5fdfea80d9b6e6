from tinysql_tui.lessons import staging


def staged(controller, **keys):
    """The controller, with its screen set as a lesson's keys would set it."""
    state = controller.update()
    controller.subject = staging.staged(state, state.subject, keys)
    return controller
