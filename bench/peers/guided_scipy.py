"""The guided pipe as a NumPy, SciPy and Pillow script: OUT IN."""

import sys

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter

image = np.asarray(Image.open(sys.argv[2]), np.float32) / 255
light = image.max(2)
mean = uniform_filter(light, 17)
variance = uniform_filter(light * light, 17) - mean * mean
slope = variance / (variance + 1e-4)
light = uniform_filter(slope, 17) * light + uniform_filter((1 - slope) * mean, 17)
result = image / np.maximum(light, 1e-3)[..., None] ** 0.8
Image.fromarray((result.clip(0, 1) * 255 + 0.5).astype(np.uint8)).save(sys.argv[1])
