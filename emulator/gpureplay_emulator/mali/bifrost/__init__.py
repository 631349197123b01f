"""The Bifrost instruction set: decoding, encoding, text, and lifting to the IR."""
