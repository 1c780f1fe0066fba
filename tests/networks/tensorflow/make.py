"""Write the checkpoints in this directory, and TensorFlow's own results with them.

Needs TensorFlow. The networks are narrow and random, under the variable names of their authors.
"""

import os
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

os.chdir(Path(__file__).parent)
tf.disable_eager_execution()
rng = np.random.default_rng(0)
WIDTH = 2


def make_variable(name, *shape):
    sigma = np.sqrt(1.5 / np.prod(shape[:-1])) if len(shape) > 1 else 0.1
    return tf.Variable(rng.normal(0.1 * sigma, sigma, shape).astype(np.float32), name=name)


def apply_convolution(x, name, outputs, kernel_size=3, stride=1, variable_names=("kernel", "bias")):
    kernel = make_variable(
        f"{name}/{variable_names[0]}", kernel_size, kernel_size, x.shape[3], outputs
    )
    return tf.nn.conv2d(x, kernel, stride, "SAME") + make_variable(
        f"{name}/{variable_names[1]}", outputs
    )


def retinexnet(image):
    x = tf.concat([tf.reduce_max(image, 3, keepdims=True), image], 3)
    x = apply_convolution(x, "DecomNet/shallow_feature_extraction", WIDTH, 9)
    for number in range(5):
        x = tf.nn.relu(apply_convolution(x, f"DecomNet/activated_layer_{number}", WIDTH))
    layers = tf.sigmoid(apply_convolution(x, "DecomNet/recon_layer", 4))
    down = [apply_convolution(layers, "RelightNet/conv2d", WIDTH)]
    for number in (1, 2, 3):
        down.append(
            tf.nn.relu(apply_convolution(down[-1], f"RelightNet/conv2d_{number}", WIDTH, stride=2))
        )
    up = [down.pop()]
    for number in (4, 5, 6):
        x = tf.image.resize_nearest_neighbor(up[-1], down[-1].shape[1:3])
        up.append(
            tf.nn.relu(apply_convolution(x, f"RelightNet/conv2d_{number}", WIDTH)) + down.pop()
        )
    x = tf.concat([tf.image.resize_nearest_neighbor(u, image.shape[1:3]) for u in up[1:]], 3)
    x = apply_convolution(x, "RelightNet/conv2d_7", WIDTH, 1)
    return layers[..., :3] * apply_convolution(x, "RelightNet/conv2d_8", 1)


def sid(mosaic):
    def apply_level(x, number, width):
        for half in (1, 2):
            x = apply_convolution(
                x, f"g_conv{number}_{half}", width, variable_names=("weights", "biases")
            )
            x = tf.nn.leaky_relu(x, 0.2)
        return x

    planes = [mosaic[:, row::2, column::2] for row, column in ((0, 0), (0, 1), (1, 1), (1, 0))]
    skips = [apply_level(tf.concat(planes, 3), 1, WIDTH)]
    for number in range(2, 6):
        skips.append(apply_level(tf.nn.max_pool(skips[-1], 2, 2, "SAME"), number, 2 * WIDTH))
    x = skips.pop()
    for number in range(6, 10):
        skip = skips.pop()
        kernel = make_variable(None, 2, 2, skip.shape[3], x.shape[3])
        x = tf.nn.conv2d_transpose(x, kernel, skip.shape, 2)
        x = apply_level(tf.concat([x, skip], 3), number, skip.shape[3])
    return tf.depth_to_space(
        apply_convolution(x, "g_conv10", 12, 1, variable_names=("weights", "biases")), 2
    )


for network, channels, files in (
    (retinexnet, 3, {"Decom/RetinexNet-Decom-1": "Decom", "Relight/RetinexNet-Relight-1": "Rel"}),
    (sid, 1, {"model.ckpt": None}),
):
    name, image = network.__name__, rng.random((1, 32, 32, channels), np.float32)
    with tf.Graph().as_default(), tf.Session() as session:
        result = network(tf.constant(image))
        if network is sid:  # Its authors save the optimiser too.
            tf.train.AdamOptimizer().minimize(tf.reduce_mean(result))
        session.run(tf.global_variables_initializer())
        for file, scope in files.items():
            saver = tf.train.Saver(tf.global_variables(scope))
            saver.save(session, f"{name}/{file}", write_meta_graph=False, write_state=False)
        np.savez_compressed(name, given=image[0], result=session.run(result)[0].clip(0, 1))
