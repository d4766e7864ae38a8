"""YOLOv10's dual heads (Wang et al. 2024): one-to-many for training, and one-to-one for prediction without NMS."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv8Head, YOLOv8HeadModule
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.conv import build_conv_module


@MODELS.register_module()
class YOLOv10HeadModule(YOLOv8HeadModule):
    """YOLOv8's head module with depthwise-separable class towers."""

    def _init_layers(self) -> None:
        super()._init_layers()
        conv = partial(build_conv_module, norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)
        width = max(self.in_channels[0], self.num_classes)
        self.cls_preds = nn.ModuleList(
            nn.Sequential(
                conv(channels, channels, 3, groups=channels),
                conv(channels, width),
                conv(width, width, 3, groups=width),
                conv(width, width),
                nn.Conv2d(width, self.num_classes, 1),
            )
            for channels in self.in_channels
        )


@MODELS.register_module()
class YOLOv10Head(YOLOv8Head):
    """The one-to-one head, which holds the one-to-many head for training.

    ``forward`` returns the one-to-one head's outputs in YOLOv8's layout, so they decode as YOLOv8's do. Only the
    selection differs: the ``max_per_img`` best pairs of location and class are kept, and none is suppressed.

    Args:
        train_cfg: Its assigner is used by the one-to-many head, and with ``topk=1`` by the one-to-one head.
        **kwargs: The other arguments of ``YOLOv8Head``, for both heads.
    """

    def __init__(self, train_cfg: ConfigDict | None = None, **kwargs: Any) -> None:
        one_to_one_cfg = train_cfg and ConfigDict(assigner={**train_cfg['assigner'], 'topk': 1})
        super().__init__(train_cfg=one_to_one_cfg, **kwargs)
        self.one_to_many: YOLOv8Head | None = YOLOv8Head(train_cfg=train_cfg, **kwargs)

    def init_weights(self) -> None:
        """Initialize both heads with the same weights."""
        super().init_weights()
        if self.one_to_many is not None and self.init_cfg is None:
            self.one_to_many.head_module.load_state_dict(self.head_module.state_dict())

    def switch_to_deploy(self) -> None:
        """Remove the one-to-many head, which only training uses."""
        self.one_to_many = None

    def loss(self, x: Sequence[Tensor], batch_data_samples: list | dict) -> dict[str, Tensor]:
        """Return YOLOv8's losses for both heads. Only the one-to-many losses backpropagate to the neck and backbone."""
        if self.one_to_many is None:
            raise RuntimeError('A fused YOLOv10 has no one-to-many head and cannot be trained; rebuild the model')
        one_to_one = super().loss([level.detach() for level in x], batch_data_samples)
        return self.one_to_many.loss(x, batch_data_samples) | {f'{name}_one': loss for name, loss in one_to_one.items()}

    def predict_by_feat(
        self, *outputs: list[Tensor], cfg: ConfigDict | None = None, **kwargs: Any
    ) -> list[InstanceData]:
        """Decode as YOLOv8 does, and keep the best boxes without NMS."""
        cfg = ConfigDict(cfg or self.test_cfg)
        cfg.update(multi_label=True, nms_pre=cfg.max_per_img)
        return super().predict_by_feat(*outputs, cfg=cfg, **kwargs | {'with_nms': False})
