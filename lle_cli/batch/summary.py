"""The totals of a batch."""

from dataclasses import dataclass, field

from lle_cli.jobs.records import Record


@dataclass
class Summary:
    enhanced: int = 0
    unchanged: int = 0
    """The number of files in which no pixel changed."""
    skipped: int = 0
    """The number of files that are unsupported, or whose output already exists."""
    failed: list[str] = field(default_factory=list)
    """The path and the cause for each file that failed."""
    left_out: list[str] = field(default_factory=list)
    """A message for each file in an input directory that seems to be an unsupported image."""
    records: list[Record] = field(default_factory=list, repr=False)
    """Filled only by `chains.run`. The command line prints records and does not keep them."""

    @property
    def written(self) -> int:
        """The number of outputs written, or in a dry run the number that would be."""
        return self.enhanced + self.unchanged

    def count_record(self, record: Record) -> None:
        self.enhanced += record.status == "enhanced"
        self.unchanged += record.status == "unchanged"
        self.skipped += record.status == "skipped"
        if record.status == "failed":
            self.failed.append(str(record.reason))
