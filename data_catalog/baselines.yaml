# The paper's models. Each name works as a MODEL. One with `needs` must be given your own server or weights.
claude-3.5-sonnet: {title: Claude 3.5 Sonnet, category: closed, needs: an endpoint for claude-3-5-sonnet-20241022 or a successor}
gpt-4o: {title: GPT-4o, category: closed, needs: an endpoint for gpt-4o-2024-11-20 or a successor}
gemini-2.0-flash: {title: Gemini 2.0 Flash, category: closed, needs: an endpoint for gemini-2.0-flash-001 or a successor}
llava-onevision: {title: LLaVA-OneVision, category: open, id: llava-hf/llava-onevision-qwen2-7b-ov-hf}
llama-3.2: {title: Llama 3.2, category: open, id: meta-llama/Llama-3.2-11B-Vision-Instruct}
qwen2.5-vl: {title: Qwen2.5-VL, category: open, id: Qwen/Qwen2.5-VL-7B-Instruct}
huatuogpt-vision: {title: HuatuoGPT-Vision, category: medical, needs: its authors' code behind a server}
llava-med: {title: LLaVA-Med, category: medical, needs: its authors' code behind a server}
quilt-llava: {title: Quilt-LLaVA, category: medical, needs: its authors' code behind a server}
pa-llava: {title: PA-LLaVA, category: medical, needs: its authors' code behind a server}
pathchat-1: {title: PathChat 1, category: PathChat, needs: weights that are private}
pathchat+: {title: PathChat+, category: PathChat, needs: weights that are private; train your own}
