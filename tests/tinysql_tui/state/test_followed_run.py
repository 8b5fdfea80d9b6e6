"""What the app makes of a run's folder."""

from dataclasses import replace

from core.runs.metrics import History
from tinysql_tui.state.followed_run import FollowedRun


def test_a_plot_reaches_the_last_step_of_a_run_that_went_past_its_plan(run):
    followed = FollowedRun(str(run))
    followed.poll()
    followed.record = replace(followed.record, plan=replace(followed.record.plan, steps=100))
    for step, horizon in ((40, 100), (100, 100), (7000, 7000)):
        followed.history = History(steps=[{"step": step}])
        assert followed.horizon == horizon
