"""Keras's built-in layers, with a dynamic batch, against Keras itself."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from ops_harness import RANDOM, check, normal


def check_layers(folder, chosen, x, training=False):
    """Gives each layer `x`, after moving its weights off their plain initial values."""

    def apply(x):
        return {
            f"{i:02}_{layer.name}": layer(x, training=training) for i, layer in enumerate(chosen)
        }

    apply(x)
    variables = [variable for layer in chosen for variable in layer.variables]
    for variable in variables:
        if "float" in variable.dtype:
            variable.assign_add(RANDOM.uniform(0, 0.2, variable.shape))
    before = [variable.numpy() for variable in variables]
    expected = apply(tf.constant(x))
    for variable, value in zip(variables, before):
        variable.assign(value)
    owned = [variable.value for variable in variables]
    check(folder, apply, {"x": [0]}, 1e-4, owned, expected, x=x)


def test_image_layers(tmp_path):
    chosen = [
        layers.Conv2D(4, 3, groups=2, activation="gelu"),
        layers.Conv2D(2, 2, 2, "same", "channels_first", activation="hard_silu"),
        layers.Conv2DTranspose(3, 3, 2, "same", activation="mish"),
        layers.Conv2DTranspose(2, 2, 3),
        layers.SeparableConv2D(3, 3, depth_multiplier=2, dilation_rate=2, padding="same"),
        layers.ConvLSTM1D(2, 3),
        layers.AveragePooling2D(2, padding="same", data_format="channels_first"),
        layers.BatchNormalization(),
        layers.GroupNormalization(2),
        layers.PReLU(),
        layers.UpSampling2D(2),
        layers.Resizing(4, 9, crop_to_aspect_ratio=True),
        keras.Sequential([layers.ZeroPadding2D(1), layers.CenterCrop(5, 7), layers.Flatten()]),
        keras.Sequential([layers.Reshape((6, 5, 2, 2)), layers.Conv3DTranspose(2, 2, 2)]),
    ]
    check_layers(tmp_path, chosen, normal(2, 6, 5, 4))


class SelfAttention(layers.Layer):
    def __init__(self, attention):
        super().__init__()
        self.attention = attention

    def call(self, x):
        takes_list = isinstance(self.attention, layers.Attention)
        return self.attention(*([[x, x]] if takes_list else [x, x]), use_causal_mask=True)


def test_sequence_layers(tmp_path):
    x = normal(2, 5, 4)
    x[0, 3:] = 0
    chosen = [
        layers.Conv1D(3, 2, padding="causal", dilation_rate=2),
        layers.Conv1DTranspose(2, 3, 2),
        layers.MaxPooling1D(2, padding="same"),
        keras.Sequential([layers.Masking(), layers.Bidirectional(layers.GRU(3))]),
        layers.SimpleRNN(2, return_sequences=True),
        SelfAttention(layers.GroupQueryAttention(2, 4, 2)),
        SelfAttention(layers.AdditiveAttention()),
        layers.LayerNormalization(),
        layers.UnitNormalization(),
        layers.Normalization(mean=1.0, variance=4.0),
        keras.Sequential([layers.Discretization([-1.0, 0.0, 0.5]), layers.Embedding(4, 3)]),
        keras.Sequential(
            [
                layers.Flatten(),
                layers.Discretization([0.0, 1.0]),
                layers.CategoryEncoding(3, "count"),
            ]
        ),
    ]
    check_layers(tmp_path, chosen, x)


def test_random_layers_draw_what_keras_does(tmp_path):
    chosen = [
        layers.Dropout(0.4, seed=1),
        layers.GaussianNoise(0.5, seed=2),
        layers.RandomRotation(0.3, seed=3),
        layers.RandomFlip(seed=4),
    ]
    check_layers(tmp_path, chosen, RANDOM.random((2, 6, 5, 3), np.float32), training=True)
