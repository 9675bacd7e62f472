"""Tiny models of transformers and timm, with random weights, sized for the tasks in data.py."""

import peft
import timm
import transformers as hf

from tests.diagnosis.data import CLASSES, LETTERS, SIDE, TOKENS

WIDTH = 32
_LAYERS = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
_DECODER = {"vocab_size": TOKENS, "num_key_value_heads": 2, "use_cache": False, **_LAYERS}


def llama(**config):
    return hf.LlamaForCausalLM(hf.LlamaConfig(**_DECODER | config))


def mixtral(**config):
    return hf.MixtralForCausalLM(hf.MixtralConfig(**_DECODER | {"num_local_experts": 4} | config))


def gpt2(**config):
    sizes = {"vocab_size": TOKENS, "n_embd": WIDTH, "n_layer": 2, "n_head": 2, "n_positions": 64}
    return hf.GPT2LMHeadModel(hf.GPT2Config(**sizes | config, bos_token_id=1, eos_token_id=1, use_cache=False))


def bert(head=hf.BertForSequenceClassification, **config):
    return head(hf.BertConfig(vocab_size=TOKENS, max_position_embeddings=64, num_labels=CLASSES, **_LAYERS | config))


def wav2vec2(**config):
    """It makes a frame of every 16 samples."""
    front = {"conv_dim": (16, 16), "conv_kernel": (8, 2), "conv_stride": (8, 2), "feat_extract_norm": "layer"}
    positions = {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
    training = {"mask_time_prob": 0.0, "layerdrop": 0.0, "ctc_loss_reduction": "mean"}
    return hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(vocab_size=LETTERS, **_LAYERS | front | positions | training | config))


def vit(**options):
    sizes = {"img_size": SIDE, "patch_size": 4, "embed_dim": WIDTH, "depth": 2, "num_heads": 2, "num_classes": CLASSES}
    return timm.models.VisionTransformer(**sizes | options)


def resnet(**options):
    sizes = {"layers": (1, 1, 1, 1), "channels": (8, 8, 16, WIDTH), "num_classes": CLASSES}
    return timm.models.ResNet(timm.models.resnet.BasicBlock, **sizes | options)


def convnext(**options):
    sizes = {"depths": (1, 1, 1, 1), "dims": (8, 16, 16, WIDTH), "output_stride": 8, "kernel_sizes": 3}
    return timm.models.ConvNeXt(**sizes | {"num_classes": CLASSES} | options)


def with_lora(model):
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=32, target_modules="all-linear")
    return peft.get_peft_model(model, config)
