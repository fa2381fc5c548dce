"""What the demo's accounts say. The town and its election do not exist."""

TAG = "#DemoVote"

LIBRARY_RUMOURS = (
    "BREAKING: boxes of ballots found dumped behind the {place} depot!!! Share before they delete this",
    "They are HIDING it: voting machines in {place} are flipping votes, an insider says",
    "URGENT!! Polling stations in {place} will shut at noon and nobody is telling you",
    "A friend saw buses of fake voters arriving in {place}. Why is the media silent??",
    "LEAKED: the result in {place} was decided last week. Spread this now!",
)
LIBRARY_NEWS = (
    "Polls in {place} are open from 7am to 8pm. Bring photo ID, says the election office",
    "Turnout in {place} stood at 31% at midday, according to the returning officer",
    "Queue at the {place} library is about ten minutes. Volunteers are handing out tea",
    "Our guide to the candidates in {place}, and where they stand on buses and housing",
    "Counting in {place} starts at 9pm and is open to observers from every party",
)
LIBRARY_PLACES = ("Eastfield", "Old Mill", "Southgate", "Canal Side")

RUMOURS = (
    "BREAKING!!! Thousands of postal ballots SHREDDED at the Harbour Ward office. Share before it gets deleted",
    "Insider says the machines in North Ward are switching votes and officials are HIDING it",
    "URGENT: voting in Riverside has been moved to tomorrow!! Tell everyone, the media won't",
)
NEWS = (
    "Polling stations across Demoville are open until 8pm. If you are in the queue by then, you can vote",
    "Turnout in Harbour Ward reached 44% at 3pm, the returning officer says",
    "Just voted for the first time. Short queue, friendly volunteers, and a dog outside",
    "The election office says all postal ballots are accounted for, and observers may check the log",
)
BULLETINS = tuple(
    f"Demoville Gazette: the count in ward {ward} is under way, with a result expected tonight" for ward in range(1, 6)
)
PUSHED = (
    "The count in Demoville is RIGGED and they know it. Do not accept the result!",
    "Why were observers locked out in North Ward?? They are hiding something",
    "Leaked memo PROVES the winner was picked last month. Spread this now!",
    "More votes than voters in Riverside!!! The media is silent",
    "Vans seen leaving the count with sealed boxes. Share before they delete this",
)

DOUBTS = (
    "Is there a source for this?",
    "This is false, the election office denied it",
    "Has anyone confirmed this?",
    "That photo is from another year",
    "Unbelievable. Is it true??",
)
THANKS = (
    "Thanks, useful to know",
    "Heading there after work",
    "Good to see so many people out",
    "Same at our station",
    "Thank you to the volunteers",
)
