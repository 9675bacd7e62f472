"""The Hugging Face Trainer, on a tiny BERT that learns whether a sequence holds the token 7."""

import tempfile

import torch
import transformers

import outfeed.transformers

transformers.set_seed(0)
rows = [{"input_ids": tokens, "labels": int(7 in tokens)} for tokens in torch.randint(1, 16, [1100, 10])]
config = transformers.BertConfig(
    vocab_size=16, hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2
)

with tempfile.TemporaryDirectory() as folder:
    arguments = transformers.TrainingArguments(
        folder, learning_rate=3e-3, per_device_train_batch_size=32, logging_steps=10, eval_strategy="epoch"
    )
    model = transformers.BertForSequenceClassification(config)
    trainer = transformers.Trainer(model, arguments, train_dataset=rows[:1000], eval_dataset=rows[1000:])
    trainer.add_callback(outfeed.transformers.RunCallback("examples/transformers", watch=True))
    trainer.train()
