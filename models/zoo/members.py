"""The manifest, and the files that it names."""

import hashlib
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Member:
    name: str
    title: str
    recipe: str
    licence: str
    rtol: float
    atol: float
    repository: str = ""
    revision: str = ""
    file: str = ""
    sha256: str = ""

    def download(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.repository, file, revision=self.revision))

    def fetch(self) -> Path:
        """Downloads the member's file, which must have the manifest's checksum."""
        path = self.download(self.file)
        with path.open("rb") as contents:
            found = hashlib.file_digest(contents, "sha256").hexdigest()
        if found != self.sha256:
            raise ValueError(f"{path} has the checksum {found}, and not {self.sha256}")
        return path

    def load(self, loader: Any, **options: Any) -> Any:
        """A model, tokenizer or processor of Transformers."""
        return loader.from_pretrained(self.repository, revision=self.revision, **options)


def read_manifest() -> dict[str, Member]:
    with Path(__file__).with_name("manifest.toml").open("rb") as file:
        return {name: Member(name, **fields) for name, fields in tomllib.load(file).items()}


MEMBERS = read_manifest()
