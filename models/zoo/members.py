"""The manifest, and the files that it names."""

import hashlib
import shutil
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
    exporter: str = ""

    def download(self, file: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.repository, file, revision=self.revision))

    def download_folder(self) -> Path:
        """The member's file, with the tokenizer and the settings."""
        from huggingface_hub import snapshot_download

        files = [self.file, "*.json", "merges.txt", "vocab.txt"]
        return Path(
            snapshot_download(
                self.repository,
                revision=self.revision,
                allow_patterns=files,
                ignore_patterns="onnx/*",
            )
        )

    def copy_settings(self, folder: Path) -> None:
        """All of those but the member's file."""
        ignored = shutil.ignore_patterns(self.file)
        shutil.copytree(self.download_folder(), folder, ignore=ignored, dirs_exist_ok=True)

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
