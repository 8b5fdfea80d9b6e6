import json
from pathlib import Path

import pytest

QUIZ = """
title = "A <quiz>"
recap = "That was all."
at_scale = "it is larger."
[runs.main]
checkpoint = {run}
[[stop]]
view = "bars"
text = "<script>alert(1)</script> It gives {{p:.3f}}."
keys = "Press space."
question = "Which comes next?"
choices = ["city", "{{likeliest}}"]
accept = ["{{likeliest}}"]
answer = "It must repeat the column."
[[stop]]
question = "How many layers?"
accept = ["{{layers}}"]
answer = "Count them."
[[stop]]
view = "bars"
goal = "here == ';'"
solution = {{ finish = true }}
"""


@pytest.fixture
def quiz(run):
    Path("quiz.toml").write_text(QUIZ.format(run=json.dumps(str(run))))
    return "quiz.toml"
