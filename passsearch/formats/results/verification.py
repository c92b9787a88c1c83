"""What `verify` last measured on one architecture."""

from pathlib import Path

from pydantic import Field

from passsearch.formats.blobs import digest
from passsearch.formats.document import Architecture, Count, Document, Model
from passsearch.formats.manifest import Manifest
from passsearch.workspace import Workspace


class VerifiedKernel(Model):
    name: str
    plain_us: float
    release_us: float
    launches: Count
    variant_launches: Count
    refusals: dict[str, Count] = Field(default_factory=dict)


class VerifiedRun(Document):
    """`arch` is absent where a launcher ran the application from a host with no GPU."""

    KIND = "verification"
    REMEDY = "Run `passsearch verify` again."

    manifest: str
    arch: Architecture | None = None
    gpu: str = ""
    passed: bool
    # The recipe keys of the variants that ran.
    recipes: tuple[str, ...] = ()
    kernels: tuple[VerifiedKernel, ...] = ()

    @property
    def speedup(self) -> float:
        return sum(k.plain_us for k in self.kernels) / (sum(k.release_us for k in self.kernels) or 1.0)

    def describes(self, manifest: Manifest) -> bool:
        """False once the manifest has changed, and for a program that was built from another one."""
        recipes = {variant.recipe.key for entry in manifest.entries for variant in entry.variants}
        return self.manifest == manifest_digest(manifest) and recipes.issuperset(self.recipes)

    def path_in(self, workspace: Workspace) -> Path:
        return workspace.verifications / f"{self.arch or 'remote'}.json"


def manifest_digest(manifest: Manifest) -> str:
    return digest(manifest.model_dump_json(exclude_defaults=True), 16)
