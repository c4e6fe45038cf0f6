"""Embed assets/phrases/phrases.txt with the default backbone. Run it after any change to that file."""

import numpy as np

from hcep_core.backbones.cache import embed_texts
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.store.words import PHRASE_EMBEDDINGS, PHRASES, parse_phrases

if __name__ == "__main__":
    phrases = parse_phrases(PHRASES.read_text(encoding="utf-8"))
    np.save(PHRASE_EMBEDDINGS, embed_texts(DEFAULT_BACKBONE, phrases).astype(np.float16))
