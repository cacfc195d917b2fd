"""GraphSAGE in plain PyTorch, on blocks that Stoker samples.

stoker partition --dataset synthetic --num_parts 1 --output graph
python examples/train_sage.py graph
"""

import argparse

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, embedding_bag

from stoker.graph import Graph, GraphBatch, NeighborLoader


class Sage(nn.Module):
    def __init__(self, features: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [nn.Linear(2 * features, hidden), nn.Linear(2 * hidden, classes)]
        )

    def forward(self, batch: GraphBatch) -> Tensor:
        rows: Tensor = batch.features
        for layer, block in zip(self.layers, batch.blocks, strict=True):
            means = embedding_bag(block.sources, rows, block.offsets, include_last_offset=True)
            rows = layer(torch.cat([rows[: block.num_destinations], means], dim=1))
            if layer is not self.layers[-1]:
                rows = dropout(rows.relu(), 0.5, self.training)
        return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    graph = Graph(arguments.graph)
    train = NeighborLoader(graph, [10, 25], 256, shuffle=True, framework="torch")
    valid = NeighborLoader(graph, [25, 25], 256, seeds="valid", replace=False, framework="torch")
    model = Sage(graph.num_features, 32, graph.num_classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(arguments.epochs):
        model.train()
        for batch in train:
            optimizer.zero_grad()
            torch.autograd.backward(cross_entropy(model(batch), batch.labels))
            optimizer.step()
        model.eval()
        with torch.no_grad():
            right = sum(int((model(batch).argmax(1) == batch.labels).sum()) for batch in valid)
        print(f"epoch {epoch}: validation accuracy {right / valid.rows:.3f}")
    print(train.report())


if __name__ == "__main__":
    main()
