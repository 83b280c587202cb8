"""python -m minitransformer"""

COMMANDS = {
    "train": "train a model to translate, to parse, to write or to classify; or resume or fine-tune one",
    "translate": "translate lines of text, or parse them",
    "generate": "continue a text with a language model, or chat with it",
    "classify": "give each line of text its label",
    "evaluate": "score runs, pretrained models, or translations that are already made",
    "compare": "train changes to a model over several seeds, and tell which help",
    "prepare": "prepare text ahead of training; list or remove prepared data",
    "plot": "draw the curves of runs",
    "attention": "show where a model looks",
    "export": "write a run for Transformers or CTranslate2",
}

if __name__ == "__main__":
    print("Each command lists its flags with --help.\n")
    for name, purpose in COMMANDS.items():
        print(f"  python -m minitransformer.{name:<10} {purpose}")
