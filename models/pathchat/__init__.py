"""PathChat+. Importing this package teaches transformers' Auto classes to load its checkpoints."""

from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageTextToText, AutoProcessor

from slideseek.models.pathchat.configuration import PathChatConfig
from slideseek.models.pathchat.modeling import PathChatModel
from slideseek.models.pathchat.processing import PathChatImageProcessor, PathChatProcessor

__all__ = ["PathChatConfig", "PathChatModel", "PathChatProcessor"]

AutoConfig.register(PathChatConfig.model_type, PathChatConfig, exist_ok=True)
AutoModelForImageTextToText.register(PathChatConfig, PathChatModel, exist_ok=True)
AutoImageProcessor.register(PathChatConfig, PathChatImageProcessor, exist_ok=True)
AutoProcessor.register(PathChatConfig, PathChatProcessor, exist_ok=True)
