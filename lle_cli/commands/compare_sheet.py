"""The contact sheet of `lle compare`: the results for one image, side by side."""

import sys

from lle_cli.commands.compare_job import CompareJob
from lle_cli.errors import escape_controls
from lle_cli.reports.sheet import Sheet

_DEFAULT_CELL_WIDTH = 640


def write_sheet(job: CompareJob, input_path: str, output: str) -> None:
    """Write the sheet for `input_path` to `output`, and each caption to standard error."""
    job.protect_inputs(output, [input_path])
    source = job.read_options.read(input_path)
    reference = job.read_reference(job.reference_path, source)
    detail_window = None
    if job.crop:
        job.crop.check_bounds(source.samples.shape)
        detail_window = job.crop.get_window(source.samples.shape)
    # Existing files may each have another profile.
    profile = source.metadata.icc if source.samples.ndim == 3 and not job.file_paths else None
    sheet = Sheet(profile, job.max_width or _DEFAULT_CELL_WIDTH, detail_window)
    comparison = job.create_comparison()
    cells = []
    for variant in comparison.generate_variants(input_path, source, reference):
        duration = [] if variant.seconds is None else [f"{variant.seconds:.2f} s"]
        scores = (f"{name} {text}" for name, text in variant.scores.items())
        caption = ", ".join([*duration, *scores, *comparison.list_labels()])
        print(escape_controls(f"{variant.name}: {caption}".rstrip(": ")), file=sys.stderr)
        cells.append(sheet.draw_cell(variant.image, variant.name, caption))
    if reference:
        cells.append(sheet.draw_cell(reference, "reference", ""))
    job.write_options.write(
        sheet.arrange_cells(cells), output, [input_path, *job.auxiliary_image_paths]
    )
