import threading
import time

from slideseek.flows.places import Places


def test_a_freed_place_goes_to_the_oldest_slide():
    places, served = Places(1), []

    def explore(slide_started):
        with places.taken(slide_started):
            served.append(slide_started)

    explorers = [threading.Thread(target=explore, args=[started]) for started in (3, 1, 2, 1)]
    with places.taken(9):
        for explorer in explorers:
            explorer.start()
        while len(places._waiting) < len(explorers):
            time.sleep(0.01)
        assert served == []
    for explorer in explorers:
        explorer.join()
    assert served == [1, 1, 2, 3]
