"""Operations on pixel arrays: resizing, tiling, degradation and band handling."""
