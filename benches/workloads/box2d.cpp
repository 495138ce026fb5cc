// Drops a pile of shapes on a bridge of joints, and prints where they come to rest.

#include "digest.h"

#include <Box2D/Box2D.h>

namespace {

b2Body *addBody(b2World &World, const b2Shape &Shape, b2Vec2 Position, b2BodyType Type) {
  b2BodyDef Definition;
  Definition.type = Type;
  Definition.position = Position;
  b2Body *Body = World.CreateBody(&Definition);
  Body->CreateFixture(&Shape, /*density=*/1);
  return Body;
}

void addBridge(b2World &World, b2Body *Ground) {
  b2PolygonShape Plank;
  Plank.SetAsBox(0.5f, 0.125f);
  b2Body *Previous = Ground;
  for (int Index = 0; Index <= 20; ++Index) {
    b2Vec2 Hinge(Index - 10.0f, 5);
    b2Body *Next =
        Index < 20 ? addBody(World, Plank, Hinge + b2Vec2(0.5f, 0), b2_dynamicBody) : Ground;
    b2RevoluteJointDef Joint;
    Joint.Initialize(Previous, Next, Hinge);
    World.CreateJoint(&Joint);
    Previous = Next;
  }
}

} // namespace

int main() {
  b2World World(b2Vec2(0, -10));
  const b2Vec2 Corners[] = {{-20, 40}, {-20, 0}, {20, 0}, {20, 40}};
  b2ChainShape Walls;
  Walls.CreateChain(Corners, 4);
  addBridge(World, addBody(World, Walls, b2Vec2_zero, b2_staticBody));

  b2CircleShape Ball;
  Ball.m_radius = 0.4f;
  b2PolygonShape Box;
  Box.SetAsBox(0.4f, 0.3f);
  const b2Shape *Shapes[] = {&Ball, &Box};
  for (int Index = 0; Index < 120; ++Index) {
    b2Vec2 Position(random_below(300) / 10.0f - 15, 7 + Index / 4.0f);
    addBody(World, *Shapes[Index % 2], Position, b2_dynamicBody);
  }
  for (int Step = 0; Step < 400; ++Step)
    World.Step(1 / 60.0f, /*velocityIterations=*/8, /*positionIterations=*/3);

  for (const b2Body *Body = World.GetBodyList(); Body; Body = Body->GetNext())
    add_number(int(100 * Body->GetPosition().y));
  printf("%d contacts, digest %x\n", World.GetContactCount(), digest);
}
