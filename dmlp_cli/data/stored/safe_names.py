"""File names that are safe on every common file system."""

import os
import re
import unicodedata

# Separators and characters that Windows refuses; dots that would hide a name or climb; and Windows' device names.
UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).', re.IGNORECASE)
LONGEST_STEM_BYTES = 200


class Names:
    """Hands out names within one folder, no two of which a case-blind file system would confuse."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def claim(self, stem: str, suffix: str = "") -> str:
        stem = UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", stem)
        if len(encoded := os.fsencode(stem)) > LONGEST_STEM_BYTES:
            stem = encoded[: LONGEST_STEM_BYTES - 1].decode(errors="ignore") + "~"
        while True:
            key = unicodedata.normalize("NFC", stem + suffix).casefold()
            uses = self._uses[key] = self._uses.get(key, 0) + 1
            if uses == 1:
                return stem + suffix
            stem = f"{stem}-{uses}"
