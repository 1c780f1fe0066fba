"""The closest OpenCV equivalent of a method, at 8 bits where possible: METHOD OUT IN."""

import sys

import cv2
import numpy as np


def compute_channel_max(image):
    blue, green, red = cv2.split(image)
    return cv2.max(cv2.max(blue, green), red)


def wrap_value_channel(function):
    def apply_to_value(image):
        hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV))
        return cv2.cvtColor(cv2.merge([hue, saturation, function(value)]), cv2.COLOR_HSV2BGR)

    return apply_to_value


def apply_auto_gamma(image):
    power = np.log(0.45) / np.log(np.mean(cv2.mean(image)[:3]) / 255)
    return cv2.LUT(image, (255 * np.linspace(0, 1, 256) ** power + 0.5).astype(np.uint8))


def apply_retinex(image, sigma=80):
    image = image.astype(np.float32) + 1
    ratio = cv2.log(image) - cv2.log(cv2.GaussianBlur(image, (0, 0), sigma))
    return cv2.normalize(ratio, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def apply_fgs(light):
    guide = cv2.convertScaleAbs(light, alpha=255)
    return cv2.ximgproc.fastGlobalSmootherFilter(guide, light, 900, 8)


METHODS = {
    "illum max-rgb": lambda image: compute_channel_max(image) * np.float32(1 / 255),
    "illum luma": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) * np.float32(1 / 255),
    "refine guided": lambda light: cv2.ximgproc.guidedFilter(light, light, 8, 1e-4),
    "refine gaussian": lambda light: cv2.GaussianBlur(light, (0, 0), 8),
    "refine fgs": apply_fgs,
    "curve gamma": apply_auto_gamma,
    "curve he": wrap_value_channel(cv2.equalizeHist),
    "curve clahe": wrap_value_channel(cv2.createCLAHE(2, (8, 8)).apply),
    "retinex ssr": apply_retinex,
    "denoise guided": lambda image: cv2.ximgproc.guidedFilter(image, image, 2, 25),
    "denoise nlm": lambda image: cv2.fastNlMeansDenoisingColored(image, None, 5, 5, 5, 15),
}

if __name__ == "__main__":
    name, output_path, source = sys.argv[1:]
    cv2.imwrite(output_path, METHODS[name](cv2.imread(source, cv2.IMREAD_UNCHANGED)))
