"""What every `gpureplay setup` shares: Debian's packages, outside tools, and the data folder."""
