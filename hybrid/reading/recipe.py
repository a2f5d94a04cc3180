"""How one source is to be read, with nothing left to guess."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from hybrid.errors import InputError, listing
from hybrid.notices import notify
from hybrid.reading.objects import pruned
from hybrid.reading.options import ReadOptions
from hybrid.samples import Bags, Categories, Node, Numbers, Record
from hybrid.samples.inputs import COVARIATES, MAIN, inputs_of

# Paths, splits and the texts of cells stay with the data.
_KEPT_BY_A_MODEL = {
    *("bag", "label", "group", "features", "table_width", "left_out", "first_index"),
    *("merges_files", "patients", "largest_patient", "task", "classes"),
    *("structure", "required_keys", "merges_objects", "matrix_key"),
}
# Why the column that was guessed to be the label is left out.
REPLACED_LABEL, UNUSED_LABEL = "replaced by the table of labels", "named like a label"
A_COVARIATE, NOT_NAMED = "a covariate", "not named as a feature"
IGNORED = "ignored on request"
IN_SPLIT_FILES = "in the split files"  # as the name of a table of labels


class Recipe(ReadOptions):
    """The options that the user gave, and what `infer_recipe` and the checks have settled."""

    # The columns' names as they are written. The label and the group may be in a table of labels.
    bag: str | None = None  # in the table of instances
    label: str | None = None
    group: str | None = None
    features: list[int] | None = None  # their places in the source, from 0; None for all
    table_width: int | None = None  # how many columns the table of instances has in all
    left_out: dict[str, str] = {}  # noqa: RUF012 (why each of the other columns is no feature)
    decimal_mark: str | None = None  # of the table of instances
    first_index: int | None = None  # of sparse text
    all_labels: list[str] = []  # noqa: RUF012 (of a file that declares several)

    structure: dict[str, Any] | None = None  # of JSON, as `objects.py` describes it
    required_keys: list[str] = []  # noqa: RUF012 (the paths that every object there has)
    merges_objects: bool = False  # a bag holds several of them
    matrix_key: str | None = None  # of AnnData
    matrix_features: list[int] | None = None  # its columns in use; `features` are those of obs
    input_recipes: dict[str, "Recipe"] = {}  # noqa: RUF012 (of the further inputs)

    labels_name: str | None = None  # of the table of labels
    labels_key: int | None = None  # the place of its column that names the bags or the files
    labels_bag: int | None = None  # and of the one by which files are merged into bags
    labels_group: int | None = None  # and of the group, if that is there
    joined_on: str | None = None  # the column that joins it to a table of files
    merges_files: bool | None = None  # a model from an earlier release doesn't know

    patients: str | None = None  # where the checks have found their names
    largest_patient: int = 0  # in bags
    metadata: list[str] = []  # noqa: RUF012 (the features that have one value in each bag)

    # Of new data for a model.
    like: "Recipe | None" = None  # its training data's
    has_target: bool = True
    # What `like` has from the model's schema and its task.
    uses_bags: bool = True  # if not, the main source only names the bags
    feature_names: list[str] = []  # noqa: RUF012
    width: int = 0
    has_origin: bool = False
    output_names: list[str] = []  # noqa: RUF012

    @classmethod
    def of(cls, options: Mapping[str, Any], like: "Recipe | None", has_target: bool) -> Self:
        """The hints. New data has the task of `like`, and by default its target."""
        options = dict(options)
        if like is not None:
            task = like.task_type
            if options.get("task") not in (None, task.name):
                raise InputError(f"the model's task is {task.name}. Remove `task`.")
            options["task"] = task.name
        given = ReadOptions.parse(options)
        values = given.model_dump()
        for option in like.task_type.column_options if like else ():
            rivals = next((r for r in given.task_type.rival_options if option in r), (option,))
            if option != "label_column" and not any(map(values.get, rivals)):
                values[option] = getattr(like, option)
        if like is not None:
            if absent := [name for name in like.input_recipes if name not in given.inputs]:
                raise InputError(
                    f"the model needs the input {listing(absent)}. Give it with `inputs`."
                )
            values |= like.model_dump(include={"covariates", "categories", "uses_bags"})
            values["inputs"] = {name: given.inputs[name] for name in like.input_recipes}
        recipe = cls.parse(values | {"like": like, "has_target": has_target})
        recipe.task_type.check_options(recipe.target_options, has_target)
        return recipe

    @classmethod
    def of_a_model(cls, kept: Mapping[str, Any], samples: Node, outputs: Iterable[Any]) -> Self:
        """From `for_a_model`, samples like those that the model takes, and its outputs' names."""
        kept, inputs = dict(kept), inputs_of(samples)
        main, covariates = (fields_of(inputs.pop(name, None)) for name in (MAIN, COVARIATES))
        kept["input_recipes"] = {
            name: cls.of_a_model(kept.get("input_recipes", {}).get(name, {}), node, ())
            for name, node in inputs.items()
        }
        of_table = {} if kept.get("structure") else main
        numbers = of_table.pop("", None)
        if isinstance(numbers, Numbers):
            kept |= {"width": numbers.width, "has_origin": numbers.origin is not None}
            kept["feature_names"] = list(numbers.names or ())
        kept["feature_names"] = [*kept.get("feature_names", ()), *of_table]
        named = (of_table | covariates).items()
        return cls(
            **kept,
            uses_bags=MAIN in inputs_of(samples),
            covariates=list(covariates),
            categories=[name for name, node in named if isinstance(node, Categories)],
            output_names=list(map(str, outputs)),
        )

    def for_input(self, name: str) -> Self:
        """The hints for a further input, which has no target."""
        options = self.model_dump(include={"decimal", "in_memory", "trust_columns"})
        options |= {key: value for key, value in self.input_entries[name].items() if key != "path"}
        return self.of(options, self.like and self.like.input_recipes[name], has_target=False)

    def amended(self, **values: Any) -> Self:
        return self.model_copy(update=values)

    @property
    def reads_label(self) -> bool:
        return self.has_target or bool(self.classes)

    @property
    def other_columns(self) -> list[str]:
        """All that are neither the bag nor features."""
        return [*filter(None, (self.label, self.group)), *self.left_out]

    def require_features_in_their_order(self) -> None:
        """Refuse to match new data by position alone if this model's features were reordered."""
        if self.features and self.features != sorted(self.features):
            raise InputError(
                f"the model was trained on the columns {listing(n + 1 for n in self.features)} of "
                "its data, in that order, and these can't be matched to them. List them in "
                "`feature_columns`."
            )

    def notify_of_other_units(self) -> None:
        """As where a model of whole patients meets single slides, or one of a subtype all."""
        if (like := self.like) is None:
            return
        if like.merges_files not in (None, self.merges_files):
            here, there = ("several files", "one") if self.merges_files else ("one file", "several")
            notify(
                f"Here a bag is {here}, and in training it was {there}. The option `bag_column` "
                "says what a bag is.",
                is_caution=True,
            )
        if like.matrix_key and self.matrix_key not in (None, like.matrix_key):
            notify(
                f"The features here are {self.matrix_key}, and in training they were "
                f"{like.matrix_key}. Remove `features_key` unless the two are of one kind.",
                is_caution=True,
            )
        if like.classes and not self.classes and not self.task_type.targets_are_classes:
            notify(
                f"Only bags of {listing(like.classes)} were trained on, and here all bags are "
                "used. The options `label_column` and `classes` choose among them.",
                is_caution=True,
            )

    def for_a_model(self) -> dict[str, Any]:
        """What a model keeps of it."""
        kept = _KEPT_BY_A_MODEL | set(self.task_type.column_options) - {"label_column"}
        values = self.model_dump(include=kept, exclude_defaults=True)
        if self.structure:  # without what the checks have left out
            values["structure"] = pruned(self.structure, self.left_out)
        if self.input_recipes:
            values["input_recipes"] = {n: r.for_a_model() for n, r in self.input_recipes.items()}
        return values | {"task": self.task_type.name}

    def as_options(self) -> dict[str, Any]:
        """Reading options that give this recipe again, with no column left to a guess."""
        options = self.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)
        settled: dict[str, Any] = {"bag_column": self.bag, "group_column": self.group}
        settled["label_column"] = options.pop("label_columns", None) or self.label
        if not self.labels_name:
            settled["decimal"] = self.decimal_mark
        if not self.feature_columns:
            # To ignore a guessed label would pass that guess on to another column.
            by_role = REPLACED_LABEL, UNUSED_LABEL, A_COVARIATE, NOT_NAMED
            unused = [name for name, why in self.left_out.items() if name and why not in by_role]
            of_others = [
                name
                for name in self.ignore_columns
                if any(name in other.ignore_columns for other in self.input_recipes.values())
            ]
            settled["ignore_columns"] = list(dict.fromkeys([*unused, *of_others]))
        return options | {option: value for option, value in settled.items() if value}


def fields_of(node: Node | None) -> dict[str, Node]:
    """Return what each instance has. A table's columns of numbers are one field with no name."""
    if isinstance(node, Bags):
        return fields_of(node.child)
    if isinstance(node, Record):
        return dict(node.fields)
    return {} if node is None else {"": node}
