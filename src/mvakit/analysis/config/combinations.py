"""Which keys work together. Whatever is not declared is refused, here and by one message.

A task declares the keys that it works with. A key that changes what an event is declares its own
in `WORKS_WITH`. A pair is allowed if either side names the other, so a new task or key need not
touch the old ones. A key names a task as "the task NAME".
"""

from collections.abc import Collection, Mapping

from pydantic import BaseModel

from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.errors import Error, listing

# These work with everything. Any other key is refused until it is declared.
BASIC_KEYS = {
    *("task", "samples", "define", "selection", "features", "exclude", "categorical", "missing"),
    *("event_id", "spectators", "luminosity", "skip_damaged", "folds", "seed", "blind", "plots"),
    *("trust_event_id", "methods", "method", "transform", "negative_weights", "time", "time_gap"),
}

NAMED_CUTS, NO_METHODS = "a selection with names", "methods: []"
# What only the search for a labelled signal has.
SEARCH_FORMS = frozenset({"from_data", NAMED_CUTS, "model", "unseen", NO_METHODS})

# Keys of a method that need labels or a target to judge by, and those that need unlabelled events.
JUDGED_STEPS = frozenset({"tune", "select", "construct"})
UNLABELLED_STEPS = frozenset({"pretrain", "self_training"})
METHOD_STEPS = JUDGED_STEPS | UNLABELLED_STEPS | {"calibrate", "decorrelate", "interval"}

WORKS_WITH: dict[str, frozenset[str]] = {
    "rows": METHOD_STEPS | {"signal", "split", "systematics"},
    "group": METHOD_STEPS | {"signal", "split", "systematics", "collections"},
    "parameters": METHOD_STEPS
    | SEARCH_FORMS - {NO_METHODS}
    | {"signal", "split", "systematics", "collections"},
}


def given_keys(*groups: BaseModel) -> list[str]:
    """The keys that differ from their defaults, other than the basic ones."""
    return [
        key
        for group in groups
        for key, field in type(group).model_fields.items()
        if key not in BASIC_KEYS
        and getattr(group, key) != field.get_default(call_default_factory=True)
    ]


def given_forms(events: EventSettings, training: TrainingSettings) -> list[str]:
    """The ways of using a basic key that must be declared too."""
    forms = {
        "from_data": any(sample.from_data for sample in events.samples),
        NAMED_CUTS: events.named_cuts,
        NO_METHODS: training.methods == {},
    }
    return [form for form, is_given in forms.items() if is_given]


def check_combinations(
    given: Collection[str],
    of_task: Mapping[str, Collection[str]],
    task_keys: Collection[str],
    tasks: Mapping[str, Collection[str]],
) -> None:
    """`of_task` holds what the task declares, and it answers for its own `task_keys`.

    `tasks` has the keys that each task works with, for the advice.
    """
    of_keys = {key: {key, *task_keys, *WORKS_WITH[key]} for key in given if key in WORKS_WITH}
    for subject, declared in {**of_task, **of_keys}.items():
        for key in given:
            if key not in declared and subject not in WORKS_WITH.get(key, ()):
                named = repr(subject) if subject in of_keys else subject.capitalize()
                others = [name for name, keys in tasks.items() if key in keys]
                advice = "Remove one of them."
                if others and subject.startswith("the task"):
                    advice = f"That key applies only to {listing(others)}."
                raise Error(f"{named} cannot be combined with {key!r}. {advice}")
