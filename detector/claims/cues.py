"""Words that mark a post as a denial or a correction, by kind. `stance.json` holds each kind's weight.

They are matched against `words`: lower case, no accents, and an apostrophe is a space. English has the most; Spanish,
Portuguese, French, German and Italian have the plainest ones.
"""

import re
from functools import lru_cache

from detector.claims.words import CACHED_TEXTS, is_question, sentences, statement, words

_KINDS = {
    "fact check": r"fact ?check\w*|debunk\w*|pants on fire|snopes|politifact|lead stories|faktencheck\w*"
    r"|desmenti\w*|desmient\w*|checagem|verificamos|widerleg\w*|smentit\w*|desintox",
    "is false": r"(?:is|are|was|were|s|be|been|totally|completely|rated|mostly|proven|proved) (?:false|untrue"
    r"|incorrect|misleading|inaccurate)|(?:not|isn t|isnt|wasn t|aren t) (?:true|real|accurate|correct)|^(?:false"
    r"|falso|falsch|faux)|(?:never|didn t|did not) happen\w*|(?:es|son|e) fals[oa]s?|no es (?:cierto|verdad|real)"
    r"|nao e verdade|est faux|pas vrai|ist falsch|stimmt nicht|non e vero",
    "no evidence": r"(?:no|zero|without|any) (?:\w+ )?(?:evidence|proof|basis)|baseless\w*|unfounded"
    r"|unsubstantiated|unproven|(?:sin|no hay) (?:pruebas?|evidencias?)|(?:sem|nao ha) provas?|(?:aucune"
    r"|sans) preuves?|keine? (?:belege?|beweise?)|nessuna prova|infundad\w+"
    r"|(?:no|not any|never any) (?:\w+ ){0,2}fraud|(?:no (?:hubo|hay|existe|existio|es|fue)|ningun|niega|descarta)"
    r" (?:\w+ )?fraude|nao (?:houve|ha|existe) fraude|(?:pas (?:eu )?de|aucune) fraude|keinen? wahlbetrug",
    "false claim": r"falsely|wrongly|incorrectly|falsamente|faussement|falschlich\w*|(?:false|fake|bogus"
    r"|misleading|viral|wild) (?:claims?|stor(?:y|ies)|rumou?rs?|reports?|posts?|information|videos?|photos?"
    r"|images?|tweets?|narratives?)|noticias? falsas?|fausses? (?:nouvelles?|informations?)|falschmeldung\w*",
    "misinformation": r"[dm]isinfo\w*|desinforma\w+|conspiracy|conspiracies|myths?|bulos?|boatos?|infox|intox"
    r"|bufal[ae]|verschworung\w*",
    "doctored": r"photoshop\w*|doctored|edited|altered|miscaptioned|out of context|old (?:video|photo|footage"
    r"|picture)|satir\w+|parody|memes?|jokes?|montaje|montagem|fuera de contexto|fora de contexto",
    "fooled": r"(?:fell|falls?|falling|fallen) for|fooled|duped|tricked|gullible|believed|believing|believes"
    r"|thought",
    # "Fake ballots" is an accusation.
    "fake": r"(?<!votos )(?<!actas )(?:fake[ds]?|false|fals[oa]s?|faux|fausses?|falsch\w*|fabricat\w+)"
    r"(?! (?:ballot|vot|regist|elect|poll|result|ids?\b|media|bulletin|stimm|wahl))|hoax\w*|made up",
    "lie": r"lies?|lying|liars?|lied|propaganda|nonsense|bullshit|bs|rubbish|mentir\w+|mient\w+|mensonges?|lugen?",
    "spreading": r"spread(?:s|ing)?|circulat\w+|peddl\w+|push(?:es|ed|ing)|stop (?:sharing|posting)|circula\w*"
    r"|difund\w+",
    "claims": r"claim(?:s|ed|ing)?|rumou?rs?|purport\w+|supposed\w*|supuest\w+|supost\w+|angeblich\w*|pretendu\w*",
    "negation": r"(?:did|does|do|is|was|are|were|has|have|will) not|(?:didn|doesn|isn|wasn|aren|weren|hasn) t"
    r"|nothing to do",
    "misread": r"misle\w+|misinterpret\w+|misrepresent\w+|misquot\w+|misunderst\w+|misconce\w+|mistaken\w*|erroneous\w*"
    r"|(?:not|doesn t|don t) (?:mean|show|prove|say|contain|cause|exist)|not a (?:real|thing)|no such|unrelated"
    r"|no (?:link|connection|record|sign|indication|truth)|enganos\w+|trompeu\w+|irrefuhrend\w*",
    "denies": r"den(?:y|ies|ied)|refut\w+|disprov\w+|contrary to|despite|actually|in fact|turn(?:s|ed) out"
    r"|correction|niega\w*|descart\w+|dementi\w*",
}
_PATTERNS = [re.compile(rf"\b(?:{pattern})\b") for pattern in _KINDS.values()]
# A newsroom's ways of passing on an allegation without making it.
_ALLEGATION = re.compile(
    r"\b(?:alleg[ea]|accus|purported|supuest[oa]|presunt|denunci[ao]|acus[ao]|supost[oa]|alega|pretendu|denonc"
    r"|angeblich|mutma(?:ss|ß)lich|vorw[uo]rf|iddia|якобы|обвин)"
)
_OPENS_WITH_NO = re.compile(r"\W*(?:no|nope|non|n[aã]o|nein|wrong)\s*[,.:!]", re.IGNORECASE)

# Fact checkers' whole handles; their sites, which are their handles on Bluesky; and newsrooms' paths for checks.
_CHECKER_HANDLE = re.compile(
    r"snopes|politifact|factcheckdotorg|fullfact|leadstoriescom|checkyourfact|africacheck|boomlive_in|altnews"
    r"|(?:afp|ap|reuters)_?fact_?check|reutersfacts|afpfactu[ae]l|afpchecamos|fastcheckcl|correctiv_(?:org|fakt)"
    r"|malditobulo|maldita(?:_es)?|newtral|chequeado|colombiacheck|efeverifica|aosfatos|agencialupa|pagellapolitica"
    r"|teyitorg|stopfakingnews",
    re.IGNORECASE,
)
_CHECKER_SITE = re.compile(
    r"(?:[\w-]+\.)*(?:(?:snopes|politifact|leadstories|checkyourfact|chequeado|colombiacheck)\.com"
    r"|(?:factcheck|fullfact|africacheck|correctiv|mimikama|aosfatos|teyit|stopfake)\.org|(?:boomlive|altnews)\.in"
    r"|(?:maldita|newtral)\.es|(?:factcheck|factuel|factual|checamos|faktencheck)\.afp\.com|verifica\.efe\.com"
    r"|fastcheck\.cl|poligrafo\.sapo\.pt|pagellapolitica\.it|demagog\.(?:cz|sk|org\.pl)|faktisk\.no)",
    re.IGNORECASE,
)
_CHECK_PATH = re.compile(r"/(?:fact-?check(?:s|ing|er)?|faktenfinder|faktencheck|fato-ou-fake)[/-]", re.IGNORECASE)

CUES = (*_KINDS, "opens with no")


@lru_cache(maxsize=CACHED_TEXTS)
def cues_in(text: str) -> tuple[bool, ...]:
    """One flag for each of `CUES`. A question has none: "Still no evidence of fraud?" is an accusation."""
    said = statement(text, closing_tags=True)
    plain = " ".join(word for part in sentences(said) if not is_question(part) for word in words(part))
    return *(bool(pattern.search(plain)) for pattern in _PATTERNS), bool(_OPENS_WITH_NO.match(said))


def tells_of_allegation(text: str) -> bool:
    return bool(_ALLEGATION.search(" ".join(words(text))))


def from_fact_checker(handle: str | None, links: tuple[str, ...]) -> bool:
    """By a whole name, so `AltNewsPatriot` is none. Whoever links to a check is passing on the check."""
    name = (handle or "").removeprefix("@")
    hosts = (link.partition("//")[2].partition("/")[0] for link in links)
    return bool(
        _CHECKER_HANDLE.fullmatch(name)
        or any(map(_CHECKER_SITE.fullmatch, (name, *hosts)))
        or any(map(_CHECK_PATH.search, links))
    )
