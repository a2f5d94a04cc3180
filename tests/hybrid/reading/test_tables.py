import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hybrid import InputError, load_dataset
from tests.catalogue import long_frame, witness_bags

FRAME = long_frame(8, ("négatif", "positive"))
CSV = FRAME.to_csv(index=False)
SEMICOLONS = FRAME.to_csv(index=False, sep=";", decimal=",")


@pytest.fixture
def load(tmp_path):
    def load_content(content, name="bags.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(tmp_path / name, **options)

    return load_content


def assert_clean(data):
    arrays, labels = witness_bags(8)
    assert_array_equal(data.bags.instances, np.concatenate(arrays).round(3).astype(np.float32))
    assert data.bags.sizes.tolist() == [len(array) for array in arrays]
    assert data.labels.tolist() == labels.tolist() and data.classes == ("négatif", "positive")
    assert data.bag_ids == tuple(f"00{n}" for n in range(8))


SAVED = {
    "clean": CSV,
    "semicolons": SEMICOLONS,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "spaces": FRAME.to_string(index=False),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": SEMICOLONS.encode("utf-16"),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "title": "Screen 4, March\n\n" + CSV,
    "padded title": "Screen 4;;;;;\n;;;;;\n" + SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CSV.replace("\n002", "\n\n,,,,,\n  \n002"),
    "stray spaces": CSV.replace(",", " , "),
    "letter case": CSV.replace("bag,label", "Bag ID,CLASS"),
    "gzip": gzip.compress(CSV.encode()),
    "scattered": FRAME.loc[FRAME.groupby("bag").cumcount().sort_values(kind="stable").index].to_csv(
        index=False
    ),
    "index": FRAME.to_csv(),
    "running number": FRAME.assign(n=range(5, len(FRAME) + 5)).to_csv(index=False),
    "number within the bag": FRAME.assign(k=FRAME.groupby("bag").cumcount()).to_csv(index=False),
    "instance names": FRAME.assign(shot=[f"s{n}" for n in FRAME.index]).to_csv(index=False),
    "label on the first row only": FRAME.assign(
        label=FRAME["label"].mask(FRAME["bag"].duplicated())
    ).to_csv(index=False),
    "commented header": "# made by numpy\n# " + CSV,
    "remarks": FRAME.assign(Remarks="checked").to_csv(index=False),
    "decomposed accent": CSV.replace("é", "e\u0301", 1),
    "trailing delimiter": CSV.replace("\n", ",\n"),
    "no header": FRAME.to_csv(index=False, header=False),
}


@pytest.mark.parametrize("variant", SAVED)
def test_files_as_people_save_them_give_the_clean_bags(variant, load):
    assert_clean(load(SAVED[variant]))


def test_typed_tables_give_the_clean_bags(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Screen 4": ["March"]}).to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    embedded = FRAME[["bag", "label"]].assign(vector=list(FRAME.iloc[:, 2:].to_numpy()))
    for source in (FRAME, FRAME.set_index("bag"), embedded, *tmp_path.iterdir()):
        assert_clean(load_dataset(source))


@pytest.mark.parametrize(
    ("written", "classes", "labels"),
    [
        ("+1 -1 1.0", ("-1", "1"), [1, 0, 1]),
        ("2 1 NA", ("1", "2"), [1, 0, -1]),
        ("TRUE false true", ("false", "TRUE"), [1, 0, 1]),
        ("musk non-musk musk", ("non-musk", "musk"), [1, 0, 1]),
        ("active inactive ?", ("inactive", "active"), [1, 0, -1]),
        ("10 9 2", ("2", "9", "10"), [2, 1, 0]),
    ],
)
def test_labels(written, classes, labels, load):
    data = load("bag,y,f\n" + "".join(f"b{n},{y},0.5\n" for n, y in enumerate(written.split())))
    assert (data.classes, data.labels.tolist()) == (classes, labels)


def test_a_label_that_looks_like_a_column_s_name_is_no_header(load):
    data = load("case,a,0.5\ncase,a,1.5\ncontrol,b,2.5\ncontrol,c,3.5\n")
    assert (data.bag_ids, data.labels.tolist()) == (("a", "b", "c"), [1, 0, 0])


def test_the_positive_class_can_be_set(load):
    data = load(CSV, positive_class="Négatif")
    assert data.summary()["positive_class"] == "négatif" and data.labels.tolist() == [1, 0] * 4


def test_what_is_changed_gets_a_notice(load):
    data = load(
        "bag,label,f,leak,flag\na,0,,1,true\na,1,2.5,1,false\nb,0,NA,0,true\nb,0,1,0,true\nc,,3,0,true\nd,1,,,\n"
    )
    assert data.labels.tolist() == [1, 0, -1, 1] and data.bags.sizes.tolist() == [2, 2, 1, 0]
    assert_array_equal(data.bags.instances[:, 0], [np.nan, 2.5, np.nan, 1, 3])
    expected = (
        "2 values are missing",
        "Labels differ inside 1",
        "1 of the bags have no label",
        "true and false",
        "add no instance: '7'",
    )
    for text in expected:
        assert any(text in notice for notice in data.notices), text


def test_ids_stay_text_and_thousands_need_the_decimal_mark(load):
    data = load('bag,label,f\n007,0,"1,234"\n7,1,"2,000.5"\n', decimal=".")
    assert data.bag_ids == ("007", "7") and data.bags.instances.ravel().tolist() == [1234, 2000.5]
    assert load("bag;label;f\na;0;-1\u00a0265,5\n").bags.instances.item() == -1265.5


def test_labels_and_groups_from_a_second_table(load, tmp_path):
    labels = FRAME.drop_duplicates("bag")[["bag", "label"]].assign(patient=list("aabbccdd"))
    pd.concat([labels[::-1], labels[:1].assign(bag="extra")]).to_csv(
        tmp_path / "labels.csv", index=False
    )
    data = load(FRAME.drop(columns="label").to_csv(index=False), labels=tmp_path / "labels.csv")
    assert_clean(data)
    assert data.groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3] and "'extra'" in str(data.notices)


GOOD = "bag,label,f,g\na,0,1.5,2\n\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "b,1,oops,2\n", "row 4, column 'f' holds 'oops', which is not a number (bag 'b')"),
        (GOOD + "b,1,1,-inf\n", "row 4, column 'g' holds '-inf', which is infinite"),
        (GOOD + "b,1,1,1e39\n", "row 4, column 'g'"),
        (GOOD + "b,1,1,1\nb,1,1\n", "row 5 has 3 columns, but row 1 has 4"),
        (GOOD + "Total,,1.5,2\n", "row 4 is called 'Total'"),
        (GOOD + "a,0,1,1\na,O,1,1\nb,1,1,1\n", "the label 'O' is on a row of bag 'a'"),
        (GOOD + ",1,1,1\n", "row 4 has no bag"),
        ('bag,label,f\na,0,"1,234"\nb,1,7\n', "may mark decimals or thousands"),
        ("bag;label;f\na;0;1,5\nb;1;2.5\n", "row 2, column 'f' holds '1,5', and row 3"),
        ("bag,label,mass\na,0,12 mg\nb,1,13 mg\n", "holds '12 mg'"),
        ("who,label,f\na,0,1\n", "Name it with `bag_column`"),
        ("bag,label,class,f\na,0,0,1\n", "could each be the label"),
        ("bag,label,f,f\na,0,0,1\n", "several columns are called 'f'"),
        ("bag,label,patient,f\na,0,p,1\na,0,q,1\n", "is in the groups 'p', 'q'"),
        ("bag,label,f\n" + "".join(f"{n},{n}.5,0\n" for n in range(30)), "too many to be classes"),
        ("bag,label,f\n", "no rows"),
        ("", "empty"),
        (b"\x00\x01\x02" * 9, "not a text file"),
        (gzip.compress(CSV.encode())[:-30], "cut short"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_wrong_file_says_what_and_where(content, message, load):
    with pytest.raises(InputError) as caught:
        load(content)
    assert message in str(caught.value) and "bags.csv" in str(caught.value)
