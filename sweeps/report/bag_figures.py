"""Each data set's best setting, bag by bag, in the pictures that suit the task."""

from collections.abc import Iterator

import pandas as pd

from hybrid.tasks import Classification, Multilabel, Regression, Survival
from sweeps.report import score_figures, target_figures
from sweeps.report.baselines import baselines
from sweeps.report.canvas import file_names
from sweeps.report.document import Gallery
from sweeps.report.results import Results
from sweeps.report.score_figures import Scores, Subject
from sweeps.report.summary import highest

_DRAW = {
    Classification.name: score_figures.of_classes,
    Multilabel.name: target_figures.of_labels,
    Regression.name: target_figures.of_numbers,
    Survival.name: target_figures.of_survival,
}


def galleries(results: Results, summary: pd.DataFrame) -> Iterator[Gallery]:
    slugs = file_names(list(results.datasets))
    for best in highest(results, summary).itertuples():
        rows = summary[(summary["dataset"] == best.dataset) & (summary["n"] > 0)]
        baseline = baselines(results, list(rows["settings"])).get(best.settings)
        trials = results.finished[results.finished["dataset"] == best.dataset]
        seeds = trials["split_seed"][trials["settings"] == best.settings]
        shown = {}
        for settings in filter(None, (best.settings, baseline)):
            own = trials[(trials["settings"] == settings) & trials["split_seed"].isin(seeds)]
            # A partial run may share no split yet.
            if own[results.main_metric.column].notna().any():
                shown[results.names[settings]] = Scores(
                    results.per_bag(own, "test_logits"),
                    results.targets(own),
                    own["n_test"].to_numpy(),
                    own["threshold"].to_numpy(),
                    results.per_bag(own, "test_bags"),
                )
        about = Subject(best.dataset, slugs[best.dataset], results.output_names(best.dataset))
        pictures, caption = _DRAW[results.task.name](shown, about)
        picked = ", picked on test scores and so optimistic" * (best.rivals > 1)
        yield Gallery(f"{best.dataset}: {best.setting}{picked}. {caption}", pictures)
