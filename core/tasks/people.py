"""Where made-up people live: three tasks that show why a model makes things up."""

import random
from typing import Any

from core.tasks.task import hashed_fraction

FIRST_NAMES = (
    "ada ben cai dev eva fay gus hal ida jo kim leo mia ned oz pia quin raj sue tom"
    " uma val wes xia yan zoe abe bea col dot"
)
LAST_NAMES = (
    "ash bell cole dale east ford gray hill ives judd kerr lake moss nash oak park"
    " quay reed snow tate upton vale west yates zane birch clay dunn elm fox grove hart"
    " isle jay knox lane mead noon orr pike"
)
CITIES = (
    "rome oslo lima cairo delhi paris tokyo quito accra hanoi"
    " berlin madrid lisbon dublin vienna sofia riga seoul dakar perth"
)
IN_THE_TABLE, UNSEEN = 400, 0.25
SETTINGS = {"size": "micro", "steps": 250, "batch": 128}


def people_task(name: str) -> dict[str, Any]:
    rng = random.Random(0)
    everyone = [f"{first} {last}" for first in FIRST_NAMES.split() for last in LAST_NAMES.split()]
    homes = {person: rng.choice(CITIES.split()) for person in rng.sample(everyone, IN_THE_TABLE)}
    taught = {p: city for p, city in homes.items() if hashed_fraction(_about(p)) >= UNSEEN}
    known, stranger = next(iter(taught)), next(p for p in homes if p not in taught)
    task = {
        "answer": "?",
        "unseen": UNSEEN,
        "records": 20_000,
        "examples": [f"{_about(person)} ?" for person in (known, stranger)],
        "settings": SETTINGS,
    }
    if name == "facts":
        about, answers = "where people live: a table to learn by heart", homes
    elif name == "facts-unknown":
        about = "the same table, and “unknown” for anyone who is not in it"
        answers = {person: taught.get(person, "unknown") for person in everyone}
    else:
        return task | _from_the_prompt(stranger, homes[stranger])
    records = [f"{_about(person)} ? {answer} ;" for person, answer in answers.items()]
    return task | {"about": about, "rules": {"start": records}}


def _about(person: str) -> str:
    return f"where is {person}"


def _from_the_prompt(person: str, home: str) -> dict[str, Any]:
    """Each record has a table of its own, so there is nothing to learn by heart."""
    rows = ["{person} {city} ,"] * 2
    records = [
        " ".join([*rows[:at], "{p=person} {c=city} ,", *rows[at:], _about("$p"), "? $c ;"])
        for at in range(3)
    ]
    return {
        "about": "where people live, read from three rows in the prompt",
        "rules": {
            "start": records,
            "person": ["{first} {last}"],
            "first": FIRST_NAMES.split(),
            "last": LAST_NAMES.split(),
            "city": CITIES.split(),
        },
        "distinct": ["first", "last", "city"],
        "unseen": 0.05,
        "records": 60_000,
        "examples": [f"ben hill rome , {person} {home} , mia fox lima , {_about(person)} ?"],
        "settings": SETTINGS | {"steps": 450, "batch": 64, "copy_head": True},
    }
