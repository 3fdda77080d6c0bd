from torch import nn

from dmlp_cli.plugin import Encoder, EncoderRequest, Preprocessing

CELLS, USUAL_SIZE = 4, 32


def build(request: EncoderRequest) -> Encoder:
    module = nn.Sequential(nn.AdaptiveAvgPool2d(CELLS), nn.Flatten())
    preprocessing = Preprocessing(request.image_size or USUAL_SIZE, mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25))
    return Encoder(module, width=3 * CELLS**2, preprocessing=preprocessing)
