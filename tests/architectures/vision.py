"""Classifiers, segmenters, detectors and video models from torchvision, timm and Transformers."""

from functools import partial

import timm
import torch
import transformers
from cases import ARCHITECTURES, Call, Case, architecture
from language import SEQUENCE_TO_SEQUENCE, SMALL, build
from torch import nn
from torchvision import models, ops
from torchvision.models import detection, optical_flow, segmentation, video

ANY_SIZE = [(2, 64, 64), (3, 96, 128), (1, 128, 96)]
ONE_IMAGE = [(1, 96, 128), (1, 128, 96), (1, 112, 112), (1, 96, 128), (1, 96, 128)]


def images(batch, height, width):
    """Noise under a tint, so that images still differ after global pooling."""
    return (torch.rand(batch, 3, height, width) * 2 * torch.rand(batch, 3, 1, 1),)


def any_batch(side):
    return [(batch, side, side) for batch in (2, 3, 1)]


def classifier(model, sizes=ANY_SIZE):
    return Case(model, images, sizes)


def from_timm(name, sizes=ANY_SIZE, **settings):
    return classifier(timm.create_model(name, num_classes=10, **settings), sizes)


def timm_at_64(name, **settings):
    return from_timm(name, any_batch(64), img_size=64, **settings)


def without(model, *names):
    """Drops blocks that repeat the one before them."""
    for name in names:
        model.set_submodule(name, nn.Identity())
    return model


def small_resnet():
    model = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1])
    return nn.Sequential(*list(model.children())[:6])


ONE_BLOCK = {"depth": 1, "embed_dim": 48, "num_heads": 2}
FOUR_STAGES = {"depths": (1, 1, 1, 1)}

ARCHITECTURES.update(
    convnext_v2=lambda: from_timm("convnextv2_atto", **FOUR_STAGES),
    densenet=lambda: classifier(models.DenseNet(8, (2, 2), 16)),
    shufflenet=lambda: classifier(models.ShuffleNetV2([2, 1, 1], [8, 16, 32, 64, 64])),
    squeezenet=lambda: classifier(models.squeezenet1_1().features[:10]),
    regnet=lambda: classifier(
        models.RegNet(models.regnet.BlockParams([1, 1], [16, 32], [8, 8], [1, 1], [2, 2], 0.25))
    ),
    inception=lambda: classifier(
        without(
            models.Inception3(10, aux_logits=False, init_weights=False),
            *("Mixed_5d", "Mixed_6c", "Mixed_6d", "Mixed_6e", "Mixed_7c"),
        ),
        [(2, 107, 107), (3, 120, 139), (1, 150, 111)],
    ),
    efficientnet_same=lambda: from_timm("test_efficientnet", pad_type="same"),
    nfnet=lambda: from_timm("test_nfnet"),
    resnest=lambda: from_timm("resnest14d"),
    vit=lambda: from_timm("vit_tiny_patch16_224", dynamic_img_size=True, **ONE_BLOCK),
    eva02=lambda: timm_at_64("eva02_tiny_patch14_224", patch_size=16, **ONE_BLOCK),
    xcit=lambda: from_timm("xcit_nano_12_p16_224", cls_attn_layers=1, **ONE_BLOCK),
    swin_v2=lambda: classifier(
        models.SwinTransformer(
            [4, 4],
            16,
            [2, 1],
            [2, 2],
            [4, 4],
            block=models.swin_transformer.SwinTransformerBlockV2,
        ),
        any_batch(40),
    ),
    maxvit=lambda: classifier(models.MaxVit((32, 32), 16, 4, [16], [1], 8, 0.0), any_batch(32)),
    mlp_mixer=lambda: classifier(
        timm.models.MlpMixer(img_size=64, num_blocks=2, embed_dim=32), any_batch(64)
    ),
    poolformer=lambda: classifier(timm.models.MetaFormer(depths=(1, 1), dims=(16, 24))),
    focalnet=lambda: classifier(timm.models.FocalNet(embed_dim=16, depths=(1, 1))),
)


@architecture
def deeplab():
    backbone = models._utils.IntermediateLayerGetter(small_resnet(), {"5": "out"})
    model = segmentation.DeepLabV3(backbone, segmentation.deeplabv3.DeepLabHead(128, 5, (2, 4)))
    return classifier(Call(model, lambda model, x: model(x)["out"]))


@architecture
def unet():
    def restore(model, x):
        skip = model["down"](x)
        merged = torch.cat([skip, model["middle"](skip)], 1)
        patches = nn.functional.unfold(model["up"](merged), 3, padding=1)
        return nn.functional.fold(patches.tanh(), (32, 32), 3, padding=1)

    parts = {
        "down": [nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3, 2), nn.GroupNorm(2, 8), nn.Mish()],
        "middle": [nn.AvgPool2d(2), nn.ConvTranspose2d(8, 8, 4, 2, 1), nn.InstanceNorm2d(8)],
        "up": [nn.Conv2d(16, 8, 3, padding=1, padding_mode="circular"), nn.PixelShuffle(2)],
    }
    model = nn.ModuleDict({name: nn.Sequential(*layers) for name, layers in parts.items()})
    return classifier(Call(model, restore), any_batch(32))


@architecture
def spatial_transformer():
    def warp(model, x):
        grid = nn.functional.affine_grid(model(x).reshape(-1, 2, 3), x.shape, align_corners=False)
        smooth = nn.functional.avg_pool2d(x, 5, 1)
        return nn.functional.grid_sample(smooth, grid, "bicubic", "reflection", False)

    model = nn.Sequential(nn.Conv2d(3, 6, 5, 4), nn.AdaptiveAvgPool2d(1))
    return classifier(Call(model, warp))


@architecture
def segformer():
    model = build(
        "segformer",
        "AutoModelForSemanticSegmentation",
        num_encoder_blocks=2,
        depths=[1, 1],
        hidden_sizes=[16, 32],
        decoder_hidden_size=16,
    )
    return classifier(Call(model, lambda model, x: model(x).logits))


@architecture
def depth_anything():
    backbone = transformers.Dinov2Config(
        **SMALL | {"num_hidden_layers": 2},
        image_size=56,
        out_indices=[1, 2],
        reshape_hidden_states=False,
    )
    model = build(
        "depth_anything",
        "AutoModelForDepthEstimation",
        backbone_config=backbone,
        reassemble_hidden_size=32,
        reassemble_factors=[2, 0.5],
        neck_hidden_sizes=[8, 16],
        fusion_hidden_size=16,
    )
    # The head turns the image's size into a constant, for both exporters.
    sizes = any_batch(70)
    return classifier(Call(model, lambda model, x: model(x).predicted_depth), sizes)


@architecture
def segment_anything():
    def arguments(batch, points):
        return *images(batch, 64, 64), torch.rand(batch, 1, points, 2) * 64

    def segment(model, x, points):
        labels = torch.ones_like(points[..., 0], dtype=torch.long)
        result = model(x, input_points=points, input_labels=labels)
        return result.pred_masks, result.iou_scores

    encoder = {"window_size": 3, "global_attn_indexes": [1], "num_hidden_layers": 2, "mlp_dim": 48}
    model = build(
        "sam",
        vision_config=SMALL
        | encoder
        | {"image_size": 64, "output_channels": 32, "num_pos_feats": 16},
        prompt_encoder_config={"hidden_size": 32, "image_size": 64},
        mask_decoder_config=SMALL | {"mlp_dim": 48},
    )
    return Case(Call(model, segment), arguments, [(2, 3), (3, 5), (1, 2)])


@architecture
def video_resnet():
    parts = video.resnet
    model = video.VideoResNet(
        parts.BasicBlock, [parts.Conv2Plus1D] * 4, [1] * 4, parts.R2Plus1dStem
    )
    return Case(
        model,
        lambda batch, frames, side: (torch.randn(batch, 3, frames, side, side),),
        [(2, 10, 32), (1, 12, 40), (3, 4, 24)],
    )


@architecture
def raft():
    return Case(
        Call(optical_flow.raft_small(), lambda model, *pair: model(*pair, num_flow_updates=1)[-1]),
        lambda batch: images(batch, 128, 128) + images(batch, 128, 128),
        [(2,), (1,), (3,)],
    )


@architecture
def deformable_convolution():
    def convolve(model, x):
        return model[1](x, model[0](x))

    model = nn.ModuleList([nn.Conv2d(3, 18, 3), ops.DeformConv2d(3, 8, 3)])
    return classifier(Call(model, convolve))


class Pyramid(nn.Module):
    """A backbone with two levels, for torchvision's detectors."""

    def __init__(self, channels=16):
        super().__init__()
        self.out_channels = channels
        self.fine = nn.Sequential(nn.Conv2d(3, 16, 8, 8), nn.BatchNorm2d(16), nn.Tanh())
        self.coarse = nn.Sequential(nn.Conv2d(16, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.Tanh())
        self.pyramid = ops.FeaturePyramidNetwork([16, 16], channels)

    def forward(self, x):
        fine = self.fine(x)
        return self.pyramid({"0": fine, "1": self.coarse(fine)})


def detector(model, *results):
    def detect(model, batch):
        found = model([batch[0]])[0]
        return tuple(found[name] for name in ("boxes", "scores", "labels", *results))

    return Case(Call(model, detect), images, ONE_IMAGE)


def anchors(ratios=(0.5, 1, 2)):
    return detection.anchor_utils.AnchorGenerator(((16,), (48,)), (ratios, ratios))


DETECTOR = {"num_classes": 3, "min_size": 96, "max_size": 160}
region_pool = partial(ops.MultiScaleRoIAlign, ["0", "1"], sampling_ratio=2)


def two_stage(kind, **settings):
    return kind(
        Pyramid(),
        rpn_anchor_generator=anchors(),
        rpn_pre_nms_top_n_test=60,
        rpn_post_nms_top_n_test=30,
        box_roi_pool=region_pool(3),
        **DETECTOR,
        **settings,
    )


ARCHITECTURES.update(
    faster_rcnn=lambda: detector(two_stage(detection.FasterRCNN)),
    mask_rcnn=lambda: detector(
        two_stage(detection.MaskRCNN, mask_roi_pool=region_pool(4), box_detections_per_img=8),
        "masks",
    ),
    keypoint_rcnn=lambda: detector(
        two_stage(
            detection.KeypointRCNN,
            keypoint_roi_pool=region_pool(4),
            keypoint_head=nn.Conv2d(16, 512, 1),
            num_keypoints=3,
            box_detections_per_img=4,
        ),
        "keypoints",
        "keypoints_scores",
    ),
    retinanet=lambda: detector(
        detection.RetinaNet(Pyramid(), anchor_generator=anchors(), topk_candidates=30, **DETECTOR)
    ),
    fcos=lambda: detector(
        detection.FCOS(Pyramid(32), anchor_generator=anchors((1,)), topk_candidates=30, **DETECTOR)
    ),
)


@architecture
def ssd():
    backbone = Pyramid()
    backbone.out_channels = [16, 16]
    boxes = detection.anchor_utils.DefaultBoxGenerator([[2], [2]])
    return detector(detection.ssd.SSD(backbone, boxes, (96, 96), 3, topk_candidates=20))


@architecture
def dense_detector():
    """A head in the manner of YOLO, with its threshold and suppression in the model."""

    def detect(model, batch):
        cells = model(batch)["0"][0].flatten(1).T
        centres = cells[:, :2] * 20
        halves = cells[:, 2:4].sigmoid() * 20
        boxes = torch.cat([centres - halves, centres + halves], 1)
        scores, labels = cells[:, 4:].sigmoid().max(1)
        likely = scores > 0.7
        boxes, scores, labels = boxes[likely], scores[likely], labels[likely]
        kept = ops.nms(boxes, scores, 0.4)
        return boxes[kept], scores[kept], labels[kept]

    return Case(Call(Pyramid(), detect), images, ONE_IMAGE * 2)


def set_predictor(kind, sizes, **settings):
    def detect(model, x):
        result = model(x)
        return result.logits, result.pred_boxes

    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], out_indices=[1, 2]
    )
    model = build(
        kind,
        "AutoModelForObjectDetection",
        backbone_config=backbone,
        num_queries=10,
        **SEQUENCE_TO_SEQUENCE | settings,
    )
    return classifier(Call(model, detect), sizes)


ARCHITECTURES.update(
    detr=lambda: set_predictor("detr", ANY_SIZE),
    deformable_detr=lambda: set_predictor(
        "deformable_detr", any_batch(64), num_feature_levels=2, decoder_layers=2
    ),
)
