"""Sample input text for the language models."""

PASSAGE = (
    "The ferry left the harbour an hour before dawn, carrying flour, mail and a piano for the "
    "school on the outer island. By the time the lighthouse had dropped astern the wind had gone "
    "round to the north, and the crew doubled the lashings on the deck cargo. Most passengers "
    "stayed below, drinking tea and arguing about the price of wool. A girl who had never been "
    "to sea stood at the rail and counted gannets until her hands were numb. Towards noon the "
    "cloud lifted, and there was the island, low and green, with the whole village waiting on "
    "the pier. It took six people and a borrowed tractor to get the piano up the hill, and "
    "nobody remembered until the evening that the tuner had missed the boat."
)
SENTENCES = [
    "A cat is asleep on the windowsill.",
    "The kitten naps in the sun by the window, with its tail over its nose.",
    "Interest rates rose again.",
]
AWKWARD = [
    "",
    "  Grüße aus Köln,   naïve café!  ",
    "渡轮在黎明前离开了港口。",
    "Паром ушёл на рассвете 🚢",
    "x = f(a[0]) + 3.14e-2; // [SEP]",
]
