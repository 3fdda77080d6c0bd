from torch import nn

from dmlp_cli.plugin import DmlpError, Encoder, EncoderRequest, Preprocessing

USUAL_SIZE, LARGEST_SIZE = 16, 64


def build(request: EncoderRequest) -> Encoder:
    size = request.image_size or min(USUAL_SIZE, request.typical_side)
    if size > LARGEST_SIZE:
        raise DmlpError(f"The pixels encoder takes an --image-size of at most {LARGEST_SIZE}, not {size}.")
    return Encoder(nn.Flatten(), 3 * size**2, Preprocessing(size, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)))
