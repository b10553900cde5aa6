"""One-line jobs of Hugging Face's Trainer and generate, and of Lightning. Each prints its model's named_modules()."""

import argparse
import json
import time

import torch
from torch import nn

WORDS, LENGTH = 1000, 32


class Texts(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(options.delay)
        tokens = torch.arange(index, index + LENGTH) % WORDS
        return {"input_ids": tokens, "labels": tokens}


def trainer():
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    model = GPT2LMHeadModel(GPT2Config(vocab_size=WORDS, n_positions=LENGTH, n_embd=64, n_head=2, n_layer=4))
    arguments = TrainingArguments(
        "out",
        per_device_train_batch_size=2,
        per_device_eval_batch_size=2,
        max_steps=options.steps,
        gradient_accumulation_steps=2,
        gradient_checkpointing=True,
        eval_strategy="steps",
        eval_steps=4,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    Trainer(model, arguments, train_dataset=Texts(4 * options.steps), eval_dataset=Texts(4)).train()
    return model


def generate():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "num_hidden_layers": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=WORDS, eos_token_id=None, **sizes)).cuda().eval()
    # The simulated device computes nothing, so whether a text has ended would be read from memory that was never set.
    left = iter(range(options.steps, -1, -1))
    model._has_unfinished_sequences = lambda *_, **__: next(left)
    model.generate(torch.ones(1, 8, dtype=torch.long).cuda(), max_new_tokens=options.steps)
    return model


def lightning():
    import lightning

    class Tagger(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.words, self.head = nn.Embedding(WORDS, 64), nn.Linear(64, WORDS)
            self.body = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 2, 128, batch_first=True), 4)

        def training_step(self, batch):
            scores = self.head(self.body(self.words(batch["input_ids"])))
            return nn.functional.cross_entropy(scores.flatten(0, 1), batch["labels"].flatten())

        def validation_step(self, batch):
            self.log("loss", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    model = Tagger()
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    batches = (torch.utils.data.DataLoader(Texts(count), 2) for count in (2 * options.steps, 4))
    lightning.Trainer(max_epochs=1, accelerator="gpu", devices=1, **quiet).fit(model, *batches)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["trainer", "generate", "lightning"])
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--delay", type=float, default=0, help="seconds that each sample takes to load")
    options = parser.parse_args()
    layers = {name: type(layer).__name__ for name, layer in globals()[options.job]().named_modules()}
    torch.cuda.synchronize()
    print(json.dumps({"layers": layers, "peak": torch.cuda.max_memory_allocated()}))
