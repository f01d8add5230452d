"""Converted models on disk, and their encoders in this process, loaded on first use."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from shapeseek.inference import model_source
from shapeseek.inference.inputs import TEXT_GRAPH_FILE
from shapeseek.inference.model_source import ModelIdentity, make_installing_error, make_model_error

if TYPE_CHECKING:
    from shapeseek.inference.encoders import ImageEncoder, PatchEncoder, TextEncoder

_CONVERSION_VERSION = 2  # raise it when the same files convert to something else
# Between attempts to install or load a model. Each download attempt starts a process.
_RETRY_INTERVAL_SECONDS = 60
log = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    """Under HF_HOME, beside the downloads, so that copying one directory serves an offline host."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "shapeseek")


def get_converted_directory(identity: ModelIdentity) -> Path:
    from shapeseek.inference.runtime import select_precision

    return get_cache_directory() / f"{identity.digest}-{select_precision()}-{_CONVERSION_VERSION}"


class PretrainedModel:
    """`name` is a model on the Hugging Face hub, or a directory. Threads can share one.

    A method that cannot get the model raises ModelUnavailableError.
    """

    def __init__(self, name: str, thread_count: int) -> None:
        self.name = name
        self._thread_count = thread_count
        self._identity = model_source.PINNED_MODELS.get(name)
        self._image_encoder: ImageEncoder | None = None
        self._bulk_image_encoder: ImageEncoder | None = None
        self._text_encoder: TextEncoder | None = None
        self._patch_encoders: dict[tuple[tuple[float, ...], int], PatchEncoder] = {}
        self._directory: Path | None = None
        self._load_retry_times: dict[str, float] = {}  # by the name of the encoder class
        self._image_lock = threading.Lock()
        self._bulk_image_lock = threading.Lock()
        self._patch_lock = threading.Lock()
        self._text_lock = threading.Lock()
        self._installation_lock = threading.Lock()
        self._installer: threading.Thread | None = None
        self._process: subprocess.Popen[str] | None = None
        self._failure_reason: str | None = None
        self._retry_time = 0.0

    def find_identity(self) -> ModelIdentity | None:
        """None while the files of a model that is not pinned are missing or unusable."""
        if self._identity is None:
            try:
                if directory := model_source.find_local_files(self.name):
                    self._identity = model_source.compute_identity(directory)
            except OSError, ValueError, KeyError:  # `install` reports the reason
                return None
        return self._identity

    def find_directory(self) -> Path | None:
        """The converted model's directory, or None if it is not installed."""
        if self._directory is None and (identity := self.find_identity()):
            directory = get_converted_directory(identity)
            self._directory = directory if directory.is_dir() else None
        return self._directory

    def install(self, timeout_seconds: float | None = None) -> Path:
        """Download and convert the model if necessary. After a timeout that work continues."""
        if directory := self.find_directory():
            return directory
        with self._installation_lock:
            is_idle = self._installer is None or not self._installer.is_alive()
            if is_idle and time.monotonic() >= self._retry_time:
                self._installer = threading.Thread(target=self._run_conversion, daemon=True)
                self._installer.start()
        # After a failure, callers do not wait for the later attempts.
        if self._installer and self._failure_reason is None:
            self._installer.join(timeout_seconds)
        if directory := self.find_directory():
            return directory
        if self._failure_reason is None:
            raise make_installing_error(self.name)
        raise make_model_error(self.name, self._failure_reason)

    @property
    def is_usable(self) -> bool:
        """Whether the model is installed, and has not failed to load."""
        return self.find_directory() is not None and not self._load_retry_times

    def get_image_encoder(self) -> ImageEncoder:
        """The encoder with the lowest latency, which runs one image on `thread_count` cores."""
        from shapeseek.inference.encoders import ImageEncoder

        directory = self.install()
        with self._image_lock:
            if self._image_encoder is None:
                self._image_encoder = self._load(ImageEncoder, directory, self._thread_count)
            return self._image_encoder

    def get_bulk_image_encoder(self) -> ImageEncoder:
        """The encoder with the highest throughput, which runs on the calling thread alone."""
        from shapeseek.inference.encoders import ImageEncoder

        if self._thread_count == 1:
            return self.get_image_encoder()
        directory = self.install()
        with self._bulk_image_lock:
            if self._bulk_image_encoder is None:
                self._bulk_image_encoder = self._load(ImageEncoder, directory, 1)
            return self._bulk_image_encoder

    def get_patch_encoder(self, depths: tuple[float, ...], *, is_bulk: bool) -> PatchEncoder:
        """It runs on the calling thread alone if `is_bulk`, and else on `thread_count` cores."""
        from shapeseek.inference.encoders import PatchEncoder

        directory = self.install()
        thread_count = 1 if is_bulk else self._thread_count
        with self._patch_lock:
            if (depths, thread_count) not in self._patch_encoders:
                encoder = self._load(PatchEncoder, directory, thread_count, depths)
                self._patch_encoders[depths, thread_count] = encoder
            return self._patch_encoders[depths, thread_count]

    def get_text_encoder(self) -> TextEncoder | None:
        """None for a model that has no text tower."""
        from shapeseek.inference.encoders import TextEncoder

        directory = self.install()
        with self._text_lock:
            if self._text_encoder is None and (directory / TEXT_GRAPH_FILE).exists():
                self._text_encoder = self._load(TextEncoder, directory, self._thread_count)
            return self._text_encoder

    def close(self) -> None:
        """Stop an installation in progress. The hub's client resumes the download next time."""
        with self._installation_lock:
            self._retry_time = float("inf")
            if self._process:
                self._process.kill()

    def _load[Encoder](
        self, encoder_class: Callable[..., Encoder], directory: Path, *arguments: object
    ) -> Encoder:
        class_name = encoder_class.__name__
        if time.monotonic() >= self._load_retry_times.get(class_name, 0):
            try:
                encoder = encoder_class(directory, *arguments)
            except Exception as error:  # NumPy, tokenizers and ONNX Runtime have their own types
                log.warning("Delete %s to convert it again. Loading failed: %r", directory, error)
                self._load_retry_times[class_name] = time.monotonic() + _RETRY_INTERVAL_SECONDS
            else:
                self._load_retry_times.pop(class_name, None)
                return encoder
        self._directory = None
        raise make_model_error(self.name, "its converted files cannot be loaded; see the log")

    def _run_conversion(self) -> None:
        command = [sys.executable, "-m", "shapeseek.inference.conversion", self.name]
        environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        with self._installation_lock:
            if self._retry_time == float("inf"):
                return
            process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
            self._process = process
        output, _ = process.communicate()
        # The files may have been incomplete when their digest was computed.
        self._identity = model_source.PINNED_MODELS.get(self.name)
        if self._retry_time == float("inf") or self.find_directory():
            return
        reason = output.strip() or f"conversion exited with {process.returncode} and no result"
        self._retry_time = max(self._retry_time, time.monotonic() + _RETRY_INTERVAL_SECONDS)
        self._failure_reason = reason
