"""Each data set's leading settings, bag by bag, in the plots that its task gives."""

from collections.abc import Iterator

from sweeps.console import printable
from sweeps.report.canvas import picture
from sweeps.report.document import Gallery
from sweeps.report.escape import file_names
from sweeps.report.leaders import Leader
from sweeps.report.results import Results


def galleries(results: Results, leaders: dict[str, list[Leader]]) -> Iterator[Gallery]:
    slugs = file_names(results.datasets)
    for dataset, (best, *others) in leaders.items():
        names = list(map(printable, results.output_names(dataset)))
        shown = [leader.shown for leader in (best, *others)]
        caption, plots = results.task_of(dataset).plots(shown, names)
        pictures = [
            picture(f"{name}-{slugs[dataset]}", f"{dataset}: {title}", draw, height)
            for name, title, draw, height in plots
        ]
        if pictures:
            picked = ", picked on test scores and so optimistic" if best.rivals > 1 else ""
            yield Gallery(f"{dataset}: {best.shown.name}{picked}. {caption}", pictures)
