# MS COCO: everyday photographs, which the paper uses for its guardrail.
kind: photos
licence: COCO; each photograph has its own Flickr licence
