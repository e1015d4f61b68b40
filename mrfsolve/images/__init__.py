"""Energies for pictures: stereo, segmentation, denoising, and finding an object by its parts."""
