"""The word classes that the scene-graph rules distinguish."""


def _parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


COLOURS = _parse_word_set("""
    amber beige black blond blonde blue bronze brown burgundy cream crimson gold golden gray green
    grey khaki lavender magenta maroon navy orange pink purple red silver tan teal turquoise violet
    white yellow""")
SIZES = _parse_word_set("big giant huge large little long narrow short small tall tiny wide")
SHADES = _parse_word_set("bright dark deep light navy neon pale")
MATERIALS = _parse_word_set("""
    aluminum asphalt bamboo brass brick canvas cardboard cement ceramic chrome cloth concrete copper
    cotton denim dirt glass granite gravel iron leather marble metal plastic porcelain rock rubber
    steel stone straw tile toy wicker wire wood wool""")
# Before another noun these are attributes ("brick wall"), unlike the "fire" of "fire truck".
QUALITIES = (
    COLOURS | MATERIALS | _parse_word_set("adult baby female giant male oval plaid round square")
)
# These name a part, as in "front wheel".
SIDES = _parse_word_set("back bottom front hind left lower rear right top upper")
# Phrases such as "on the side of" are one preposition.
REGION_NOUNS = _parse_word_set("""
    back base bottom center centre corner edge end front left middle midst rear right side sides
    top""")
# In "a herd of cows", the object is the cows.
COLLECTIONS = _parse_word_set("""
    array assortment bunch cluster collection couple crowd flock group herd lot number pack pair
    series set variety""")
PORTIONS = _parse_word_set(
    "bit body chunk clump kind part patch piece pile portion sort type row section slice stack"
)
AMOUNTS = COLLECTIONS | PORTIONS
# In "a photo of a dog", predicates apply to the dog.
DEPICTIONS = _parse_word_set(
    "close-up closeup image photo photograph picture portrait scene shot view"
)
CONTAINERS = _parse_word_set("bag basket bottle bowl box bucket can cup glass jar mug pot vase")
CLOTHES = _parse_word_set("""
    apron bikini blouse boot cap clothes clothing coat costume dress glasses glove goggles gown hat
    helmet hoodie jacket jean jersey outfit pant robe scarf shirt shoe short skirt suit sunglass
    sunglasses sweater sweatshirt swimsuit t-shirt tie trouser uniform vest wetsuit""")
PERSON_NOUNS = _parse_word_set("""
    adult baby boy child female girl guy kid lady male man people person player skateboarder skier
    snowboarder surfer teenager toddler woman worker""")
ANIMATE = PERSON_NOUNS | _parse_word_set("""
    animal bear bird cat cow dog elephant giraffe horse kitten puppy sheep zebra""")
SOMEBODY = {"he": "man", "she": "woman", "somebody": "person", "someone": "person"}
ING_NOUNS = _parse_word_set("""
    awning bedding building ceiling clothing dressing earring evening fencing flooring frosting
    icing king lettering lighting molding morning netting opening painting paneling pudding railing
    ring seasoning siding spring string swing thing topping wedding wing writing""")
# The tagger often labels these prepositions as particles or adverbs.
PREPOSITIONS = _parse_word_set("""
    above across against along alongside amid among around at atop behind below beneath beside
    between beyond by down from in inside into near off on onto out outside over through toward
    towards under underneath up with within""")
JOINED_PREPOSITIONS = frozenset(
    {
        *("across from", "adjacent to", "ahead of", "along with", "away from", "close to"),
        *("full of", "in between", "inside of", "near to", "next to", "off of", "out of"),
        *("outside of", "beside of"),
    }
)
SAME_VERB = {"'s": "be", "'re": "be", "lie": "lay"}
SAME_RELATION = {
    "along with": "with",
    "atop": "on top of",
    "below": "under",
    "beneath": "under",
    "beside of": "beside",
    "dress in": "wear",
    "full of": "fill with",
    "in between": "between",
    "inside of": "inside",
    "near to": "near",
    "off of": "off",
    "outside of": "outside",
    "underneath": "under",
    "upon": "on",
}
# "Covered in snow": the snow covers.
COVERING = _parse_word_set("cover line surround")
# In "parked by a tree", "by" introduces a location, not an agent.
PLACING = _parse_word_set("dock locate park place position seat situate stand stop sit")
# These link a subject to its location or attribute, and are not relations.
COPULAS = _parse_word_set("appear be become locate position see seem situate")
# Nouns that denote no object in the image. CAPTURE excludes them.
ABSTRACT = (
    DEPICTIONS
    | REGION_NOUNS
    | _parse_word_set("""
    ambiance ambience angle appearance area arrangement aspect atmosphere attention backdrop
    background beauty charm color colour composition context contrast depth description detail
    direction distance effect element emphasis environment experience feature feel feeling focus
    foreground frame half impression location moment mood overall part perspective position presence
    quality sense setting shape size something space style surrounding texture theme thing time tone
    touch variety vibe viewer way""")
)
VAGUE = _parse_word_set(
    "another different few many more most multiple other own same several some various"
)
NUMBERS = {
    word: str(value)
    for value, word in enumerate(
        ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), start=1
    )
}
