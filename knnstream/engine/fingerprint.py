"""What the index depends on besides the examples. When that changes, the index is rebuilt."""

import functools
import hashlib

import msgspec

from knnstream.settings import ModelSettings
from knnstream.text.analyzer import Analyzer
from knnstream.text.normalizing import normalize

# Raise this with any change that makes the same events give other arrays.
ALGORITHM = 10

# Names, numbers, slang, ambiguous cuts and traditional phrases: where segmenters tend to differ.
_PROBE_TEXTS = (
    "退款什么时候到账，快递三天没有更新了，客服一直不回复消息",
    "南京市长江大桥附近的研究生命起源的实验室，结婚的和尚未结婚的都来了",
    "张伟明和欧阳小雪在拼多多直播间薅羊毛，抢到了九块九包邮的螺蛳粉",
    "iPhone15Pro升级iOS17.2后Wi-Fi断连，耗电快了35.5%，订单号A-20391_b",
    "乾隆年間的瞭望臺著火後，頭髮乾燥的裡長說帳號和軟體都無法登錄",
    "国务院常务会议部署进一步优化营商环境，沪深两市成交额突破一万亿元",
)
_HAN_BLOCKS = [range(start, start + 512) for start in range(0x4E00, 0xA000, 512)]


def index_settings(settings: ModelSettings) -> tuple[object, ...]:
    """The values of the settings that an index is built with."""
    return (
        settings.segmenter,
        settings.user_words,
        settings.fields,
        settings.title_weight,
        float(settings.vector_weight),
        settings.index,
    )


def fingerprint(settings: ModelSettings) -> str:
    """Equal for two processes if either can use an index that the other has built."""
    parts = (ALGORITHM, _text_handling(settings.segmenter), index_settings(settings))
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


@functools.cache
def _text_handling(segmenter: str) -> list[list[str]]:
    """What the installed libraries make of fixed texts. Most of their releases change nothing."""
    analyzer = Analyzer(ModelSettings().updated({"segmenter": segmenter}))
    folded = [normalize("".join(map(chr, block))) for block in _HAN_BLOCKS]
    return [folded, *map(analyzer.words, _PROBE_TEXTS)]
