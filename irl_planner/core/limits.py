"""Size limits that reject oversized input early. Each lies well above realistic use."""

from dataclasses import dataclass

from irl_planner.core.errors import InputError


@dataclass(frozen=True)
class Limit:
    """An upper bound on a quantity, with the unit and the remedy for its error message."""

    maximum: int
    unit: str
    remedy: str

    def check_amount(self, amount: float, source: object) -> None:
        """Raise an `InputError` that names `source` if `amount` exceeds `maximum`."""
        if amount > self.maximum:
            raise InputError(
                f"{source}: {amount:,.0f} {self.unit} is past the limit of {self.maximum:,}; "
                f"{self.remedy}"
            )


MAP_CELLS = Limit(64_000_000, "map cells", "crop the map or use larger cells")
LATTICE_CELLS = Limit(
    64_000_000, "lattice cells", "crop the map or train with a coarser --resolution"
)
CLOUD_POINTS = Limit(100_000_000, "points", "crop or downsample the cloud")
DEMONSTRATION_LENGTH = Limit(
    5_000, "m in one demonstration", "check that x and y are in metres, or split the demonstration"
)
TABLE_BYTES = Limit(2_000_000_000, "bytes of CSV", "split the table into several files")
YAML_BYTES = Limit(1_000_000, "bytes of YAML", "check that the path names the intended file")
