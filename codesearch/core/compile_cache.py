"""A cache of compiled code whose faults cost only the time to compile again."""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core import caching, serialize


class _CheckedCode(caching.CompileResultCacheImpl):
    """Damaged machine code would crash the process, so it is stored with a checksum."""

    def reduce(self, result: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(result))
        return zlib.crc32(content), content

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, content = payload
        if zlib.crc32(content) != checksum:
            raise ValueError("The cached code is damaged.")
        return super().rebuild(target_context, pickle.loads(content))


class ForgivingCache(caching.FunctionCache):
    """Unpickling damaged bytes can raise any type of error."""

    _impl_class = _CheckedCode

    @property
    def has_code(self) -> bool:
        """Whether an earlier run compiled the function as it is now."""
        with suppress(Exception):
            return bool(self._cache_file._load_index())
        return False

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()  # A damaged index would refuse the new code too.
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)
