"""The guided pipe in one OpenCV process: OUT IN for one file, or DIRECTORY IN... for several."""

import sys
from pathlib import Path

import cv2
import numpy as np

output_path, *sources = map(Path, sys.argv[1:])
for source in sources:
    image = cv2.imread(str(source))
    blue, green, red = cv2.split(image)
    light = cv2.max(cv2.max(blue, green), red).astype(np.float32) * np.float32(1 / 255)
    light = cv2.pow(cv2.max(cv2.ximgproc.guidedFilter(light, light, 8, 1e-4), 1e-3), 0.8)
    result = cv2.divide(image, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    cv2.imwrite(str(output_path / source.name if output_path.is_dir() else output_path), result)
